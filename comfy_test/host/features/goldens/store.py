"""One workflow's folder of goldens in the user's pack. Only files that its manifest names are replaced or removed."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.model.event import OutputKept
from comfy_test.model.golden import MANIFEST, Golden, Manifest
from comfy_test.model.stored import read_stored, replacing


@dataclass(frozen=True)
class NewGolden:
    """One output of a run, ready to be stored as a golden."""

    output: OutputKept
    content: bytes
    frames: int = 1


@dataclass(frozen=True)
class StoredGoldens:
    """The files that storing a workflow's goldens kept, wrote and removed."""

    files: tuple[str, ...]
    """All files of comfy-test that the folder now has, including the manifest."""
    written: tuple[str, ...]
    removed: tuple[str, ...]


def refuse_links(root: Path, path: str) -> None:
    """Raise ConfigError if `path` is a link or lies behind one.

    `root` must be resolved. Comparing real paths also detects a Windows junction.
    """
    if Path(os.path.realpath(root / path)) != root / path or (root / path).is_symlink():
        raise ConfigError(
            f"{path} is a link, or lies behind one. Goldens are written only into the pack's own folders."
        )


def store_goldens(root: Path, path: str, fresh: Sequence[NewGolden], seed: int) -> StoredGoldens:
    """Replace the goldens in one workflow's folder, and write its manifest."""
    folder = root / path
    stale = _named_in(root, path)
    # Names are compared in lower case, because another user's disk may ignore case.
    taken = {file.name.lower() for file in folder.glob("*") if file.name not in stale}
    contents, goldens = {}, []
    for each in fresh:
        name = _free_name(each.output, taken)
        taken.add(name.lower())
        contents[name] = each.content
        identity = each.output.model_dump(include={"node_id", "node", "position", "rest_sha256"})
        goldens.append(Golden(file=name, frames=each.frames, **identity))
    if goldens:
        manifest = Manifest(seed=seed, outputs=tuple(goldens)).model_dump_json(indent=2, exclude_none=True)
        contents[MANIFEST] = f"{manifest}\n".encode()
        folder.mkdir(parents=True, exist_ok=True)
    removed = [name for name in stale if name not in contents and (folder / name).is_file()]
    for name in removed:
        (folder / name).unlink()
    written = [name for name, content in contents.items() if _replace(folder / name, content)]
    if removed and not contents:
        with suppress(OSError):  # The folder stays if it still has a file of the user's.
            folder.rmdir()
    return StoredGoldens(tuple(contents), tuple(written), tuple(removed))


def _named_in(root: Path, path: str) -> list[str]:
    manifest = f"{path}/{MANIFEST}"
    refuse_links(root, path)
    refuse_links(root, manifest)
    if not (root / manifest).exists():
        return []
    try:
        names = [golden.file for golden in read_stored(Manifest, (root / manifest).read_bytes(), manifest).outputs]
    except ConfigError as error:
        raise ConfigError(f"{error} To start again, delete {path}.") from None
    for name in names:
        refuse_links(root, f"{path}/{name}")
    return [*dict.fromkeys(names), MANIFEST]


def _free_name(output: OutputKept, taken: set[str]) -> str:
    parts = (output.node, output.node_id, str(output.position))
    stem = "-".join(re.sub(r"[^A-Za-z0-9]+", "_", part)[:40] for part in parts)
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    names = (f"{each}.{'png' if output.text is None else 'txt'}" for each in stems)
    return next(name for name in names if name.lower() not in taken)


def _replace(file: Path, content: bytes) -> bool:
    """Write a file if its content differs, and return whether it did.

    The file is replaced by a rename, so that a hard link to it is not changed and a full disk leaves no partial file.
    """
    if file.is_file() and file.read_bytes() == content:
        return False
    with replacing(file) as draft:
        draft.write_bytes(content)
    return True
