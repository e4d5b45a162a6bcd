"""What a published site knows: each branch's lanes, and their last few runs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

from pydantic import Field, field_validator

from comfy_test.model.base import Data
from comfy_test.model.result import Verdict

HISTORY_SCHEMA = 1
RUNS_KEPT = 20
LONG_AGO = datetime.min.replace(tzinfo=timezone.utc)

State = Literal["passed", "partial", "failed", "broken", "outdated", "unreadable", "not run"]


class PublishedRun(Data):
    """One lane's run in brief. What comfy-test 0.4 didn't record is null."""

    verdict: Verdict
    timestamp: datetime | None = None
    duration_seconds: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    commit_hash: str | None = None
    uncommitted_changes: bool = False
    watched: bool = False
    """It ran in a lane that --watch had kept."""
    shortfall: str | None = None
    """Why it does not vouch for its commit."""
    commit_time: int | None = None
    run_id: str | None = None
    run_url: str | None = None

    @field_validator("timestamp")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        return moment and (moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc))

    @property
    def state(self) -> State:
        """A pass that vouches for no commit is `partial`. An older history has only the two flags to tell that by."""
        vouches = not (self.shortfall or self.uncommitted_changes or self.watched)
        return "partial" if self.verdict == "passed" and not vouches else self.verdict

    @property
    def moment(self) -> datetime:
        return self.timestamp or LONG_AGO


class LaneHistory(Data):
    runs: tuple[PublishedRun, ...] = ()
    """Oldest first."""
    media_pruned: bool = False

    def with_runs(self, runs: Iterable[PublishedRun]) -> LaneHistory:
        """A run that is published again counts once."""
        every = {(run.run_id, run.timestamp): run for run in (*self.runs, *runs)}.values()
        return self.model_copy(update={"runs": tuple(sorted(every, key=lambda run: run.moment)[-RUNS_KEPT:])})


class History(Data):
    """<branch>/history.json"""

    schema_version: int = Field(default=HISTORY_SCHEMA, alias="schema")
    lanes: dict[str, LaneHistory] = Field(default_factory=dict)


@dataclass(frozen=True)
class LaneStatus:
    """As much of a results.json as a dashboard shows."""

    run: PublishedRun
    pack: str | None = None
    facts: tuple[str, ...] = ()
    cause: str | None = None
    caveat: str | None = None
    """What must stand beside a pass: that no node ran."""


@dataclass(frozen=True)
class LaneEntry:
    name: str
    label: str
    state: State
    note: str | None = None
    outcome: LaneStatus | None = None
    history: LaneHistory = field(default_factory=LaneHistory)
    has_report: bool = False


@dataclass(frozen=True)
class Branch:
    name: str
    lanes: tuple[LaneEntry, ...]
    newest: LaneStatus | None


def state_of(outcome: LaneStatus, newest: LaneStatus) -> State:
    """A result for another commit than the branch's newest says nothing of that one."""
    return outcome.run.state if outcome.run.commit_hash == newest.run.commit_hash else "outdated"


def newest_of(outcomes: Mapping[str, LaneStatus]) -> str | None:
    return max(outcomes, key=lambda lane: outcomes[lane].run.moment, default=None)
