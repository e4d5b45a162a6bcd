"""What a search has seen, and how it ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED, EXIT_USAGE
from comfy_test.host.bisect.faults import Fault
from comfy_test.host.bisect.history import Commit, History
from comfy_test.host.bisect.search import Verdict
from comfy_test.host.output.recording import LaneRun

Ending = Literal["found", "undecided", "wrong-ends", "broken", "interrupted"]
EXIT_CODES: dict[Ending, int] = {
    "found": EXIT_PASSED,
    "undecided": EXIT_FAILED,
    "wrong-ends": EXIT_USAGE,
    "broken": EXIT_BROKEN,
    "interrupted": EXIT_INTERRUPTED,
}


@dataclass(frozen=True)
class Step:
    commit: Commit
    verdict: Verdict | Literal["broken"]
    detail: str | None
    """What went wrong, unless that is just the fault looked for."""
    run: LaneRun


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    reason: str | None
    history: History
    fault: Fault | None
    steps: tuple[Step, ...]
    suspects: tuple[Commit, ...]

    @property
    def answer(self) -> Commit | None:
        return self.suspects[0] if self.ending == "found" else None
