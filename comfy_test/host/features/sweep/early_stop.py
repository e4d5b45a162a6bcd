"""The decision to give up a sweep, because several lanes in a row have broken for the same cause."""

from __future__ import annotations

import threading
from collections import defaultdict
from typing import Literal

from comfy_test.errors import BrokenError, TestError
from comfy_test.model.result import TestResult
from comfy_test.report.sweep.cells import Cause, cell_of

ALIKE = 5
_Outcome = Cause | Literal["running", "sound", "ignored"]


class EarlyStop:
    """The outcomes of a sweep's lanes in the order in which they began, and the reason to stop if there is one.

    The order of their ends would mislead: with many lanes at a time, a few that break at once end before all others.
    """

    def __init__(self) -> None:
        self.error: TestError | None = None
        self._outcomes: dict[str, list[_Outcome]] = defaultdict(list)
        self._changing = threading.Lock()

    def stop(self, error: TestError) -> None:
        """Stop the sweep. The first reason is kept."""
        with self._changing:
            self.error = self.error or error

    def begin(self, kind: str) -> tuple[str, int]:
        """Record that a lane of this kind begins, and return its turn. Each kind has a row of its own."""
        with self._changing:
            self._outcomes[kind].append("running")
            return kind, len(self._outcomes[kind]) - 1

    def ignore(self, turn: tuple[str, int]) -> None:
        """Record that a lane says nothing about the machine, because its pack's config or name is wrong."""
        self._outcomes[turn[0]][turn[1]] = "ignored"

    def end(self, turn: tuple[str, int], results: TestResult | None, earlier: TestResult | None = None) -> None:
        """Record a lane's results, or None for a step that went well. Stop the sweep if enough have broken alike.

        A lane that broke in the same way before --resume is ignored, so that a few such packs block no others.
        """
        (kind, number), cause = turn, _cause_of(results)
        with self._changing:
            row = self._outcomes[kind]
            row[number] = "sound" if cause is None else "ignored" if cause == _cause_of(earlier) else cause
            alike = sum(_streak(row, start, step, cause) for start, step in ((number, -1), (number + 1, 1)))
        if results and alike >= ALIKE:
            self.stop(BrokenError(f"{ALIKE} lanes in a row broke for the same cause. {results.reason}"))


def _cause_of(results: TestResult | None) -> Cause | None:
    cell = results and cell_of(results)
    return cell.causes[0][0] if cell and cell.status == "broken" else None


def _streak(row: list[_Outcome], start: int, step: int, cause: Cause | None) -> int:
    """Count the lanes with that cause from `start` on, in one direction, up to the first that ended otherwise."""
    found = 0
    while cause and found < ALIKE and 0 <= start < len(row) and row[start] in (cause, "ignored"):
        found, start = found + (row[start] == cause), start + step
    return found
