"""A scenario pack's folder: finding it, reading its pack file, and copying one version of it."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.errors import ConfigError
from comfy_test.host.pack.toml_tables import entry, read_toml, validated
from comfy_test.model.stored import refuse_later
from comfy_test.scenarios.model.pack import PACK_FILE, PACK_SCHEMA, Pack

MAX_BYTES = 500 * 2**20
MAX_FILES = 5000
_NOT_THE_PACKS = ("__pycache__", "node_modules", "venv")


def find_pack(given: Path) -> Path:
    """From the pack's folder, its pack file, or the extension that has it in `scenarios/`."""
    path = given.expanduser().resolve()
    for folder in (path.parent,) if path.name == PACK_FILE else (path, path / "scenarios"):
        if (folder / PACK_FILE).is_file():
            return folder
    raise ConfigError(f"{path} is not a scenario pack: it has no {PACK_FILE}, and no scenarios/{PACK_FILE}.")


def extension_of(folder: Path) -> Path:
    """The node pack that a lane installs for this scenario pack."""
    for each in (folder.parent, folder):
        if (each / "__init__.py").is_file():
            return each
    raise ConfigError(
        f"A lane installs the extension that holds the scenario pack, and {folder.parent} has no __init__.py. "
        "Move the pack into the extension's folder, or name a running ComfyUI with --site."
    )


def names_of_extension(folder: Path) -> tuple[str, ...]:
    """ComfyUI serves an extension's scripts under its folder's name, or under its project's."""
    try:
        extension = extension_of(folder)
    except ConfigError:
        return ()
    project = PackSource(extension, ("pyproject.toml",) * (extension / "pyproject.toml").is_file())
    return tuple(str(name).casefold() for name in (extension.name, project.setting("project", "name")) if name)


def read_pack(folder: Path) -> Pack:
    file = folder / PACK_FILE
    table = read_toml(file)
    if isinstance(version := entry(table, "schema"), int):
        refuse_later(str(file), version, PACK_SCHEMA)
    return validated(Pack, table, file)


def version_of(folder: Path) -> str:
    """Changes when any of the pack's files does."""
    listing = [(str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files_of(folder)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:12]


def copy_pack(folder: Path, into: Path) -> None:
    shutil.rmtree(into, ignore_errors=True)
    into.mkdir(parents=True)
    for file, _ in files_of(folder):
        (into / file).parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copyfile(folder / file, into / file)
        except OSError as error:
            raise ConfigError(f"{folder / file} can't be copied: {error.strerror}.") from None


def files_of(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    count = size = 0
    for parent, folders, names in os.walk(folder, followlinks=True):
        # A logs folder may lie in the pack.
        if {"progress.json", "pack"} <= {*names, *folders} or {"events.jsonl", "session.log"} <= {*names}:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if _belongs(Path(parent, name)))
        for file in sorted(Path(parent, name) for name in names if name[0] != "."):
            # pytest would import it, and it may be the extension's own, which needs ComfyUI.
            if file == folder / "__init__.py" or not file.is_file():
                continue
            try:
                stat = file.stat()
            except FileNotFoundError:  # An editor's, for the moment of a save.
                continue
            count, size = count + 1, size + stat.st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise ConfigError(
                    f"{folder} has over {MAX_FILES} files or {MAX_BYTES >> 20} MiB, and each run takes a copy. "
                    "Give the scenario pack a folder of its own."
                )
            yield file.relative_to(folder), stat


def _belongs(folder: Path) -> bool:
    """A link counts, unless it leads back to where it came from."""
    circles = folder.is_symlink() and any(each.resolve().is_relative_to(folder.resolve()) for each in folder.parents)
    return not (folder.name[0] == "." or folder.name in _NOT_THE_PACKS or circles)
