"""Converts paths between a Windows Python and the runner, which is either on Windows too or on Linux beside Wine."""

from __future__ import annotations

import os
import re
from pathlib import PurePosixPath

WINE_DRIVES = {"C:": "/home/comfy", "I:": "/inbox"}
"""The folder of each drive in the Wine image. None is `/`, or a pack would find a /tmp, which Windows lacks."""
_OUTSIDE = "//?/unix"
_ABSOLUTE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]:)([\\/].*)", re.DOTALL)


def local(path: str) -> str:
    """Convert an absolute Windows path to the runner's form, with forward slashes. Return any other path unchanged."""
    if not (match := _ABSOLUTE.fullmatch(path)):
        return path
    drive = match[1].upper()
    return (drive if os.name == "nt" else WINE_DRIVES.get(drive, drive)) + re.sub(r"[\\/]+", "/", match[2])


def in_wine(path: str) -> str:
    """Convert an absolute path of the lane to the form that a program under Wine uses."""
    for drive, folder in WINE_DRIVES.items():
        if PurePosixPath(path).is_relative_to(folder):
            return f"{drive}{path.removeprefix(folder) or '/'}".replace("/", "\\")
    return f"{_OUTSIDE}{path}".replace("/", "\\")


def spellings(path: str) -> list[str]:
    """Return the two forms that a path can have in a message: with backslashes doubled by `repr`, and plain."""
    return [path.replace("\\", "\\\\"), path]
