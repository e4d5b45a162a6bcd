"""--packs-from: one pack a line, or ComfyUI-Manager's custom-node-list.json."""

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
    packs: tuple[str, ...]
    left_out: tuple[str, ...] = ()
    """Titles in the Manager's list that are no git repository."""


def pack_list(named: Sequence[str], file: Path | None) -> PackList:
    """Those on the command line, and then the file's."""
    for pack in named:
        if not (url_of(pack) or _is_folder(Path(pack).expanduser())):
            raise ConfigError(f"'{pack}' is not a folder, an owner/repo on GitHub or a git URL.")
    in_file = read_pack_list(file) if file else PackList(())
    return PackList((*named, *in_file.packs), in_file.left_out)


def read_pack_list(file: Path) -> PackList:
    try:
        with file.expanduser().open("rb") as stream:  # It may be a pipe, which has no size.
            content = stream.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{file} is over {MAX_BYTES >> 20} MiB, which no list of packs is.")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    found = _managers(file, text) if text.lstrip().startswith(("{", "[")) else _lines(file, text)
    if not found.packs:
        raise ConfigError(f"{file} names no pack. Write one a line: a folder, owner/repo or a git URL.")
    if len(found.packs) > MAX_PACKS:
        raise ConfigError(f"{file} names over {MAX_PACKS:,} packs. Split it.")
    return found


def key_of(pack: str) -> str:
    """The same for each spelling of one pack, and fit to show."""
    folder = Path(pack or ".").expanduser()
    if (url := url_of(pack)) is None or _is_folder(folder):
        return str(folder.resolve())
    url = without_credentials(url).rstrip("/").removesuffix(".git")
    return url.lower() if url.lower().startswith("https://github.com/") else url


def each_once(packs: Iterable[str]) -> dict[str, str]:
    """By key, in order."""
    found: dict[str, str] = {}
    for pack in packs:
        found.setdefault(key_of(pack).encode(errors="backslashreplace").decode(), pack)
    return found


def _lines(file: Path, text: str) -> PackList:
    packs = []
    for number, line in enumerate(text.splitlines(), 1):
        if not (pack := _COMMENT.sub("", line).strip().strip('"')):
            continue
        # As in any file that names others, a folder is looked for beside it first.
        places = (file.expanduser().parent / Path(pack).expanduser(), Path(pack).expanduser())
        folder = next(filter(_is_folder, places), None) if "\0" not in pack else None
        if not (folder or (url_of(pack) and pack.isprintable())):
            shown = without_credentials(pack)[:200]
            raise ConfigError(
                f"{file}, line {number}: {shown!r} is not a folder, an owner/repo on GitHub or a git URL."
            )
        packs.append(str(folder.resolve()) if folder else pack)
    return PackList(tuple(packs))


def _managers(file: Path, text: str) -> PackList:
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
    """Strangers write this list, so it never names a folder of the host's, nor uses the host's SSH keys."""
    files = entry.get("files") or [entry.get("reference")]
    if str(entry.get("install_type", "git-clone")).strip().lower() != "git-clone" or not isinstance(files, list):
        return []
    urls = (url.strip() for url in files if isinstance(url, str))
    return [url for url in urls if url.startswith(("https://", "http://", "git://")) and url.isprintable()]


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:  # A name too long for one.
        return False
