"""Keeps a lane's folder true when the disk fills up."""

from __future__ import annotations

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

RESERVE = ".reserve"
_RESERVED_BYTES = 4 * 2**20


def is_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def advice_on(error: Exception) -> str:
    return f"A disk of this machine is full ({error}). Free some, or name another with --logs or TMPDIR."


@contextmanager
def room_kept_in(folder: Path) -> Iterator[None]:
    """For the results, which are written afterwards."""
    try:
        (folder / RESERVE).write_bytes(bytes(_RESERVED_BYTES))
        yield
    finally:
        (folder / RESERVE).unlink(missing_ok=True)


class WholeWrites(io.TextIOWrapper):
    """A new file that has all of a write or none of it: half an event would spoil those after it."""

    def __init__(self, file: Path) -> None:
        self._raw, self._size = file.open("wb", buffering=0), 0
        super().__init__(self._raw, encoding="utf-8")

    def write(self, text: str) -> int:
        rest = whole = text.encode(errors="replace")
        try:
            while rest:
                rest = rest[self._raw.write(rest) :]
        except BaseException:
            self._raw.truncate(self._raw.seek(self._size))
            raise
        self._size += len(whole)
        return len(text)
