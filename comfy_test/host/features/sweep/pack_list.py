"""The file of --packs-from, which has one pack per line or is ComfyUI-Manager's list; and the Comfy Registry's list."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.pack.comfy_registry import listed_packs
from comfy_test.host.pack.remote import FORMS, remote_of
from comfy_test.host.settings.sources import Sources, without_credentials

WHOLE_REGISTRY = "registry"
"""The value of --packs-from that means every pack in the Comfy Registry."""
MAX_BYTES = 64 * 2**20
MAX_PACKS = 100_000
_COMMENT = re.compile(r"(^|\s)#(\s|$).*|^\s*#.*")


@dataclass(frozen=True)
class PackList:
    """The packs that a sweep is asked to test."""

    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    """The titles of the list's entries that have no git repository or no version to install."""


def pack_list(named: Sequence[str], file: Path | None, sources: Sources) -> PackList:
    """Return the packs from the command line, followed by those in `file`."""
    for pack in named:
        if not (remote_of(pack) or _is_folder(Path(pack).expanduser())):
            raise ConfigError(f"'{without_credentials(pack)}' is not {FORMS}.")
    if file is None:
        return PackList(tuple(named))
    more = _in_the_registry(sources) if is_whole_registry(file) else read_pack_list(file)
    return PackList((*named, *more.packs), more.left_out)


def is_whole_registry(file: Path) -> bool:
    """Return whether a value of --packs-from means the Comfy Registry. A file of that name comes first."""
    return str(file).lower() == WHOLE_REGISTRY and not file.is_file()


def _in_the_registry(sources: Sources) -> PackList:
    versions = dict(listed_packs(sources))
    named = {name: f"{name}@{version}" for name, version in versions.items() if version}
    packs = {name: spec for name, spec in named.items() if (remote := remote_of(spec)) and remote.in_registry}
    if not packs:
        raise ConfigError("The Comfy Registry lists no pack that has a version to install. Check --comfy-registry.")
    return PackList(tuple(packs.values()), tuple(name for name in versions if name not in packs))


def read_pack_list(file: Path) -> PackList:
    """Return the packs in a file of either format, or raise ConfigError if it is invalid or empty."""
    try:
        with file.expanduser().open("rb") as stream:  # The file may be a pipe, which has no size to check first.
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{file} is over {MAX_BYTES >> 20} MiB, which is too large for a list of packs.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    found = _parse_manager_list(file, text) if text.lstrip().startswith(("{", "[")) else _lines(file, text)
    if not found.packs:
        raise ConfigError(f"{file} names no pack. Write one per line: {FORMS}.")
    if len(found.packs) > MAX_PACKS:
        raise ConfigError(f"{file} names over {MAX_PACKS:,} packs. Split it.")
    return found


def key_of(pack: str) -> str:
    """Return a key that is the same for each spelling and each commit of one pack, and that has no credentials."""
    folder = Path(pack or ".").expanduser()
    if (remote := remote_of(pack)) is None or _is_folder(folder):
        return str(folder.resolve()).encode(errors="backslashreplace").decode()
    if remote.in_registry:
        return f"{WHOLE_REGISTRY}:{remote.source.lower()}"
    url = without_credentials(remote.source).rstrip("/").removesuffix(".git").encode(errors="backslashreplace").decode()
    return url.lower() if url.lower().startswith("https://github.com/") else url


def each_once(packs: Iterable[str]) -> dict[str, str]:
    """Return the packs by key, in order and without duplicates. A second commit of one pack has it in its key."""
    found: dict[str, str] = {}
    for pack in packs:
        if (key := key_of(pack)) in found and _ref_of(pack) != _ref_of(found[key]):
            key = f"{key}@{_ref_of(pack) or 'HEAD'}"
        found.setdefault(key, pack)
    return found


def _ref_of(pack: str) -> str | None:
    remote = remote_of(pack)
    return remote.ref if remote and not _is_folder(Path(pack).expanduser()) else None


def _lines(file: Path, text: str) -> PackList:
    packs = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (pack := _COMMENT.sub("", line).strip().strip('"')):
            continue
        # A relative folder is first looked for beside the list, and then in the current folder.
        places = (file.expanduser().parent / Path(pack).expanduser(), Path(pack).expanduser())
        folder = next(filter(_is_folder, places), None) if "\0" not in pack else None
        if not (folder or (remote_of(pack) and pack.isprintable())):
            raise ConfigError(f"{file}, line {number}: {without_credentials(pack)[:200]!r} is not {FORMS}.")
        packs.append(str(folder.resolve()) if folder else pack)
    return PackList(tuple(packs))


def _parse_manager_list(file: Path, text: str) -> PackList:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{file} is not valid JSON: {error}.") from None
    entries = document.get("custom_nodes") if isinstance(document, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ConfigError(f"{file} is not laid out as custom-node-list.json: it has no list `custom_nodes` of objects.")
    packs, left_out = [], []
    for entry in entries:
        packs += (urls := _repositories(entry))
        if not urls:
            left_out.append(str(entry.get("title") or entry.get("reference") or "(no title)"))
    return PackList(tuple(packs), tuple(left_out))


def _repositories(entry: dict[str, Any]) -> list[str]:
    """Return an entry's git URLs. The list is untrusted, so it may not name a local folder or use SSH keys."""
    files = entry.get("files") or [entry.get("reference")]
    if str(entry.get("install_type", "git-clone")).strip().lower() != "git-clone" or not isinstance(files, list):
        return []
    urls = (url.strip() for url in files if isinstance(url, str))
    return [url for url in urls if url.startswith(("https://", "http://", "git://")) and url.isprintable()]


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # The text is too long to be a folder's name.
        return False
