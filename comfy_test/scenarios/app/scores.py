"""scores.jsonl, in a run's folder: a line for each save. The last line for an attempt counts."""

from __future__ import annotations

import os
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from comfy_test.errors import BrokenError
from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored


class Review(Data):
    schema_version: int = Field(default=1, alias="schema")
    attempt: str
    child: str | None = None
    take: int = 1
    """The one that was looked at."""
    scores: dict[str, int] = {}
    comment: str = ""
    saved: str = ""


class ScoreFile:
    def __init__(self, run_folder: Path) -> None:
        self._file = run_folder / "scores.jsonl"
        self._read = 0

    def news(self) -> list[Review]:
        """What has been saved since the last call, by this app or another."""
        if not self._file.exists():
            return []
        with self._file.open("rb") as stream:
            stream.seek(self._read)
            whole, end, _ = stream.read().rpartition(b"\n")
        reviews = [read_stored(Review, line, f"A line of {self._file}") for line in whole.splitlines() if line.strip()]
        self._read += len(whole) + len(end)
        return reviews

    def add(self, review: Review) -> None:
        try:
            with FileLock(self._file.with_suffix(".lock")), self._file.open("a+b") as stream:
                stream.seek(self._read)
                # A kill may have cut the last line short, and nobody was told that it was saved.
                stream.truncate(self._read + stream.read().rfind(b"\n") + 1)
                stream.write(review.model_dump_json().encode() + b"\n")
                stream.flush()
                os.fsync(stream.fileno())
        except OSError as error:
            raise BrokenError(f"{self._file} can't be written: {error.strerror}.") from None
