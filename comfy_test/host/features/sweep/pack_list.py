"""The file of --packs-from, which has one pack per line or is ComfyUI-Manager's custom-node-list.json."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.pack.checkout import url_of
from comfy_test.host.settings.sources import without_credentials

MAX_BYTES = 64 * 2**20
MAX_PACKS = 100_000
_COMMENT = re.compile(r"(^|\s)#(\s|$).*|^\s*#.*")


@dataclass(frozen=True)
class PackList:
    """The packs that a sweep is asked to test."""

    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    """The titles of the entries in the Manager's list that are not git repositories."""


def pack_list(named: Sequence[str], file: Path | None) -> PackList:
    """Return the packs from the command line, followed by those in `file`."""
    for pack in named:
        if not (url_of(pack) or _is_folder(Path(pack).expanduser())):
            raise ConfigError(f"'{pack}' is not a folder, an owner/repo on GitHub or a git URL.")
    in_file = read_pack_list(file) if file else PackList(())
    return PackList((*named, *in_file.packs), in_file.left_out)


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
        raise ConfigError(f"{file} names no pack. Write one per line: a folder, owner/repo or a git URL.")
    if len(found.packs) > MAX_PACKS:
        raise ConfigError(f"{file} names over {MAX_PACKS:,} packs. Split it.")
    return found


def key_of(pack: str) -> str:
    """Return a key that is the same for each spelling of one pack, and that has no credentials."""
    folder = Path(pack or ".").expanduser()
    if (url := url_of(pack)) is None or _is_folder(folder):
        return str(folder.resolve())
    url = without_credentials(url).rstrip("/").removesuffix(".git")
    return url.lower() if url.lower().startswith("https://github.com/") else url


def each_once(packs: Iterable[str]) -> dict[str, str]:
    """Return the packs by key, in order and without duplicates."""
    found: dict[str, str] = {}
    for pack in packs:
        found.setdefault(key_of(pack).encode(errors="backslashreplace").decode(), pack)
    return found


def _lines(file: Path, text: str) -> PackList:
    packs = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (pack := _COMMENT.sub("", line).strip().strip('"')):
            continue
        # A relative folder is first looked for beside the list, and then in the current folder.
        places = (file.expanduser().parent / Path(pack).expanduser(), Path(pack).expanduser())
        folder = next(filter(_is_folder, places), None) if "\0" not in pack else None
        if not (folder or (url_of(pack) and pack.isprintable())):
            shown = without_credentials(pack)[:200]
            raise ConfigError(
                f"{file}, line {number}: {shown!r} is not a folder, an owner/repo on GitHub or a git URL."
            )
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
