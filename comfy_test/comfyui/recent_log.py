"""Reads ComfyUI's log through its API. The server keeps the last few hundred writes for the frontend's terminal."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import requests

from comfy_test.comfyui.client import ComfyUIClient

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_IMPORT_TIME = re.compile(r"\d seconds(?P<failed> \(IMPORT FAILED\))?: (?P<path>.+)$")


def recent_writes(api: ComfyUIClient) -> list[tuple[str, str]]:
    """Return the time and the text of each recent write to the log, or nothing if the server has no such route."""
    with suppress(requests.RequestException, LookupError, TypeError):
        entries = api.session.get(f"{api.base_url}/internal/logs/raw", timeout=5).json()["entries"]
        return [(str(entry["t"]), str(entry["m"])) for entry in entries]
    return []


def lines_in(text: str) -> list[str]:
    """Split log output into lines, each as a terminal would show it."""
    return [as_shown(line) for line in text.removesuffix("\n").split("\n")] if text else []


def as_shown(line: str) -> str:
    """Return a line as a terminal shows it: without escape codes, and with only the last state of a progress bar."""
    return _ESCAPES.sub("", line).rstrip("\r\n").rpartition("\r")[2]


def boot_lines(api: ComfyUIClient, file: str | None) -> list[str]:
    """Return the server's log since its start. Read `file` if the server no longer holds the start in memory."""
    lines = lines_in("".join(text for _, text in recent_writes(api)))
    if not any("Import times for custom nodes" in line for line in lines) and file and Path(file).is_file():
        return lines_in(Path(file).read_bytes().decode(errors="replace"))
    return lines


def packs_in(lines: list[str]) -> dict[str, tuple[str, bool]]:
    """Return each pack's path and whether its latest import succeeded, by the name of the pack's folder."""
    matches = filter(None, map(_IMPORT_TIME.search, lines))
    return {re.split(r"[/\\]", match["path"])[-1]: (match["path"], not match["failed"]) for match in matches}


def import_lines(lines: list[str], folder: str) -> list[str]:
    """Return the log lines about one pack's import: how long it took and, if it failed, the traceback."""
    kept, traceback = [], 0
    for number, line in enumerate(lines):
        if "Traceback (most recent call last):" in line:
            traceback = number
        elif re.search(rf"Cannot import .*[/\\]{re.escape(folder)} module", line):
            kept += lines[traceback or number : number + 1]
        elif folder in packs_in([line]):
            kept.append(line)
    return kept
