"""Writes that a kill, or a power cut, leaves whole or not at all."""

from __future__ import annotations

import os
import re
import tempfile
import time
from pathlib import Path

_TRIES = 50


def write_whole(file: Path, content: bytes, durable: bool = True) -> None:
    """Only its owner can read the file."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
        draft.write(content)
        if durable:
            draft.flush()
            os.fsync(draft.fileno())
    for tries_left in reversed(range(_TRIES)):
        try:
            Path(draft.name).replace(file)
            break
        except PermissionError:  # Windows replaces no file while another process reads it.
            if not tries_left:
                raise
            time.sleep(0.02)
    if durable:
        sync(file.parent)


def sync(path: Path) -> None:
    if os.name == "posix":  # Windows can flush neither a folder nor what is open for reading.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def slug(text: str) -> str:
    """Part of a file's name."""
    return re.sub(r"[\W_]+", "-", text.casefold())[:50].strip("-") or "x"
