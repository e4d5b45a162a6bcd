"""Reads and writes a run's scores.jsonl, which has a line for each save. An attempt's last line counts."""

from __future__ import annotations

import json
import os
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from comfy_test.errors import BrokenError
from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored


class Review(Data):
    """The scores and the comment that a person gave to an attempt or a child."""

    schema_version: int = Field(default=1, alias="schema")
    attempt: str
    child: str | None = None
    take: int = 1
    """The take of the attempt that was reviewed."""
    scores: dict[str, int] = Field(default_factory=dict)
    not_applicable: tuple[str, ...] = ()
    """The criteria that the reviewer marked as not applicable to this result."""
    comment: str = ""
    saved: str = ""


class ScoreFile:
    """A run's scores.jsonl, which is read incrementally."""

    def __init__(self, run_folder: Path) -> None:
        self._file = run_folder / "scores.jsonl"
        self._read, self._last_line = 0, b""

    def was_rewritten(self) -> bool:
        """Return whether someone has edited or deleted the part of the file that was already read."""
        return self._from(self._read - len(self._last_line))[: len(self._last_line)] != self._last_line

    def read_new(self) -> list[Review]:
        """Return the reviews that this app or another has saved since the last call."""
        lines = self._from(self._read).splitlines(keepends=True)
        reviews = [read_stored(Review, line, f"A line of {self._file}") for line in lines if _is_whole(line)]
        if ended := [line for line in lines if line.endswith(b"\n")]:
            self._read, self._last_line = self._read + sum(map(len, ended)), ended[-1]
        return reviews

    def add(self, review: Review) -> None:
        """Append a review, and flush it to disk."""
        try:
            with FileLock(self._file.with_suffix(".lock")), self._file.open("a+b") as stream:
                stream.seek(max(0, stream.tell() - 1))
                lead = b"" if stream.read() in (b"", b"\n") else b"\n"
                stream.write(lead + review.model_dump_json().encode() + b"\n")
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise BrokenError(f"{self._file} can't be written: {error.strerror}.") from None

    def _from(self, offset: int) -> bytes:
        try:
            with self._file.open("rb") as stream:
                stream.seek(offset)
                return stream.read()
        except FileNotFoundError:
            return b""


def _is_whole(line: bytes) -> bool:
    """Return whether a line is complete JSON. A kill can cut a line short, but then no save was confirmed."""
    try:
        json.loads(line)
    except ValueError:
        return False
    return True
