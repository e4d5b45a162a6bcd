"""The data of a published site: the lanes of each branch, and their last few runs."""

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
    """A summary of one run of a lane. Fields that comfy-test 0.4 didn't record are null."""

    verdict: Verdict
    timestamp: datetime | None = None
    duration_seconds: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    commit_hash: str | None = None
    uncommitted_changes: bool = False
    watched: bool = False
    """Whether the run used a lane that --watch had kept."""
    shortfall: str | None = None
    """The reason why the run did not fully test its commit."""
    caveat: str | None = None
    """Why a pass says nothing about the pack's nodes, as words that follow "passed, but"."""
    commit_time: int | None = None
    run_id: str | None = None
    run_url: str | None = None

    @field_validator("timestamp")
    @classmethod
    def _in_utc(cls, moment: datetime | None) -> datetime | None:
        return moment and (moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc))

    @property
    def state(self) -> State:
        """The verdict, or `partial` for a pass that did not fully test its commit.

        An older history has no `shortfall`, so there only `uncommitted_changes` and `watched` show this.
        """
        fully_tested = not (self.shortfall or self.uncommitted_changes or self.watched)
        return "partial" if self.verdict == "passed" and not fully_tested else self.verdict

    @property
    def tone(self) -> State:
        """The state whose colour the run is shown in. A pass with a caveat is never green."""
        return "partial" if self.caveat else self.state

    @property
    def moment(self) -> datetime:
        """The run's time for sorting. A run with no timestamp sorts first."""
        return self.timestamp or LONG_AGO


class LaneHistory(Data):
    """The last few runs of one lane on one branch."""

    runs: tuple[PublishedRun, ...] = ()
    """The runs, oldest first."""
    media_pruned: bool = False

    def with_runs(self, runs: Iterable[PublishedRun]) -> LaneHistory:
        """Return this history with more runs, keeping only the newest. A run that is published again counts once."""
        every = {(run.run_id, run.timestamp): run for run in (*self.runs, *runs)}.values()
        return self.model_copy(update={"runs": tuple(sorted(every, key=lambda run: run.moment)[-RUNS_KEPT:])})


class History(Data):
    """The content of <branch>/history.json."""

    schema_version: int = Field(default=HISTORY_SCHEMA, alias="schema")
    lanes: dict[str, LaneHistory] = Field(default_factory=dict)


@dataclass(frozen=True)
class WorkflowCell:
    """One workflow's result in one lane."""

    status: str
    """`passed`, `failed` or `skipped`."""
    remark: str = ""
    """Why the workflow failed or was skipped, or which stand-ins it ran with."""
    picture: str | None = None
    """The path of its screenshot in the lane's folder."""


@dataclass(frozen=True)
class LaneStatus:
    """The part of a lane's results.json that the dashboard shows."""

    run: PublishedRun
    pack: str | None = None
    facts: tuple[str, ...] = ()
    causes: tuple[str, ...] = ()
    """The cause of each failure."""
    workflows: Mapping[str, WorkflowCell] = field(default_factory=dict)


@dataclass(frozen=True)
class LaneEntry:
    """One lane as the dashboard lists it, whether or not it has results."""

    name: str
    label: str
    state: State
    note: str | None = None
    outcome: LaneStatus | None = None
    history: LaneHistory = field(default_factory=LaneHistory)
    has_report: bool = False

    @property
    def caveat(self) -> str | None:
        """Why the lane's pass says nothing about the pack's nodes."""
        return self.outcome.run.caveat if self.outcome and self.state == "passed" else None


@dataclass(frozen=True)
class Branch:
    """One branch of a published site, with its lanes and its newest result."""

    name: str
    lanes: tuple[LaneEntry, ...]
    newest: LaneStatus | None

    @property
    def workflows(self) -> dict[str, dict[str, WorkflowCell]]:
        """Each workflow's result by the lane's name, for the lanes that ran the newest commit. Failures come first."""
        rows: dict[str, dict[str, WorkflowCell]] = {}
        for lane in self.lanes:
            for name, result in lane.outcome.workflows.items() if lane.outcome and lane.state != "outdated" else ():
                rows.setdefault(name, {})[lane.name] = result
        return dict(sorted(rows.items(), key=lambda row: all(each.status != "failed" for each in row[1].values())))


def state_of(outcome: LaneStatus, newest: LaneStatus) -> State:
    """Return a lane's state, or `outdated` if its result is for another commit than the branch's newest result."""
    return outcome.run.state if outcome.run.commit_hash == newest.run.commit_hash else "outdated"


def newest_of(outcomes: Mapping[str, LaneStatus]) -> str | None:
    """Return the name of the lane that ran last, or None if there are no lanes."""
    return max(outcomes, key=lambda lane: outcomes[lane].run.moment, default=None)
