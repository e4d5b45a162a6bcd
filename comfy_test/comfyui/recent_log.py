"""The last few hundred writes to ComfyUI's log, which the server keeps for the frontend's terminal."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import requests

from comfy_test.comfyui.client import ComfyUIClient

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_IMPORT_TIME = re.compile(r"\d seconds(?P<failed> \(IMPORT FAILED\))?: (?P<path>.+)$")


def recent_writes(api: ComfyUIClient) -> list[tuple[str, str]]:
    """Each after its time. Empty if the server doesn't say."""
    with suppress(requests.RequestException, LookupError, TypeError):
        entries = api.session.get(f"{api.base_url}/internal/logs/raw", timeout=5).json()["entries"]
        return [(str(entry["t"]), str(entry["m"])) for entry in entries]
    return []


def lines_in(text: str) -> list[str]:
    return [as_shown(line) for line in text.removesuffix("\n").split("\n")] if text else []


def as_shown(line: str) -> str:
    """A progress bar redraws its line; the last drawing is the one that a terminal shows."""
    return _ESCAPES.sub("", line).rstrip("\r\n").rpartition("\r")[2]


def boot_lines(api: ComfyUIClient, file: str | None) -> list[str]:
    """From the file, if the server's own memory no longer reaches back to its start."""
    lines = lines_in("".join(text for _, text in recent_writes(api)))
    if not any("Import times for custom nodes" in line for line in lines) and file and Path(file).is_file():
        return lines_in(Path(file).read_bytes().decode(errors="replace"))
    return lines


def packs_in(lines: list[str]) -> dict[str, tuple[str, bool]]:
    """By its folder's name: each pack's path, and whether it loaded the last time."""
    matches = filter(None, map(_IMPORT_TIME.search, lines))
    return {re.split(r"[/\\]", match["path"])[-1]: (match["path"], not match["failed"]) for match in matches}


def import_lines(lines: list[str], folder: str) -> list[str]:
    """The lines about one pack's import: how long it took and, if it failed, the traceback."""
    kept, traceback = [], 0
    for number, line in enumerate(lines):
        if "Traceback (most recent call last):" in line:
            traceback = number
        elif re.search(rf"Cannot import .*[/\\]{re.escape(folder)} module", line):
            kept += lines[traceback or number : number + 1]
        elif folder in packs_in([line]):
            kept.append(line)
    return kept
