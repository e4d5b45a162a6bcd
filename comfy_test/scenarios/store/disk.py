"""Writes files atomically, so that a kill or a power cut never leaves a partly written file."""

from __future__ import annotations

import os
import re
import tempfile
import time
from pathlib import Path

_TRIES = 50


def write_whole(file: Path, content: bytes, durable: bool = True) -> None:
    """Replace a file atomically with one that only its owner can read. If `durable` is set, flush it to disk."""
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
    """Flush a file or a folder to disk, on systems that can do so."""
    if os.name == "posix":  # Windows can flush neither a folder nor what is open for reading.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def slug(text: str) -> str:
    """Turn text into a short lower-case form that is safe in a file name."""
    return re.sub(r"[\W_]+", "-", text.casefold())[:50].strip("-") or "x"
