"""A Windows Python's paths as the runner spells them, whether the runner is on Windows too or beside Wine."""

from __future__ import annotations

import os
import re
from pathlib import PurePosixPath

WINE_DRIVES = {"C:": "/home/comfy", "I:": "/inbox"}
"""As the Wine image links them. None leads to `/`, or a pack would find a /tmp, which Windows lacks."""
_OUTSIDE = "//?/unix"
_ABSOLUTE = re.compile(r"(?:\\\\\?\\)?([A-Za-z]:)([\\/].*)", re.DOTALL)


def local(path: str) -> str:
    """With forward slashes. Any other path than an absolute Windows one stays as it is."""
    if not (match := _ABSOLUTE.fullmatch(path)):
        return path
    drive = match[1].upper()
    return (drive if os.name == "nt" else WINE_DRIVES.get(drive, drive)) + re.sub(r"[\\/]+", "/", match[2])


def in_wine(path: str) -> str:
    """An absolute path of the lane's, as a program under Wine spells it."""
    for drive, folder in WINE_DRIVES.items():
        if PurePosixPath(path).is_relative_to(folder):
            return f"{drive}{path.removeprefix(folder) or '/'}".replace("/", "\\")
    return f"{_OUTSIDE}{path}".replace("/", "\\")


def spellings(path: str) -> list[str]:
    """As `repr` writes it into a message, and as it is."""
    return [path.replace("\\", "\\\\"), path]
