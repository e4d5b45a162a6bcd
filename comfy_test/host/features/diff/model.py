"""The document that `diff --json` prints, and helpers that compare two tables of values.

`before` is A's value and `after` is B's. Null means that the run has no such value.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from comfy_test.analysis.node_changes import Break
from comfy_test.model.base import Data
from comfy_test.model.finding import Finding, Severity
from comfy_test.model.result import Verdict

Kind = Literal[
    "package",
    "comfyui",
    "frontend",
    "python",
    "image",
    "pack",
    "file",
    "graph",
    "node",
    "peer",
    "setting",
    "seed",
    "model",
    "hardware",
    "tool",
]


class Change(Data):
    """One named value that differs between the runs."""

    name: str
    before: str | None
    after: str | None


class Input(Change):
    """A change in one input of the run."""

    kind: Kind


class Cause(Input):
    """A changed input, with the reason why it may explain the outcome."""

    reason: str
    evidence: bool
    """Whether the runs' outcomes point at this input. If not, it is ranked by its kind of change."""
    next: str | None = None


class FindingChange(Data):
    """A finding that is new, is gone, or has another severity."""

    change: Literal["new", "gone", "severity"]
    before: Severity | None
    after: Severity | None
    finding: Finding
    """The finding of run B, or that of run A if it is gone."""


class Timing(Data):
    """A level or a workflow whose duration changed a lot, in seconds."""

    kind: Literal["level", "workflow"]
    name: str
    before: float
    after: float


class OutcomeChanges(Data):
    """The changes in the findings, statuses, outputs and times of a run."""

    findings: tuple[FindingChange, ...] = ()
    levels: tuple[Change, ...] = ()
    workflows: tuple[Change, ...] = ()
    outputs: tuple[Change, ...] = ()
    times: tuple[Timing, ...] = ()


class Side(Data):
    """The summary of one of the two compared runs."""

    source: str
    run_id: str
    timestamp: str
    lane: str
    verdict: Verdict
    reason: str | None


class Diff(Data):
    """All differences between two runs."""

    schema_version: int = Field(default=1, alias="schema")
    causes: tuple[Cause, ...]
    breaking: tuple[Break, ...]
    findings: tuple[FindingChange, ...]
    levels: tuple[Change, ...]
    workflows: tuple[Change, ...]
    outputs: tuple[Change, ...]
    times: tuple[Timing, ...]
    not_compared: tuple[str, ...]
    identical: bool
    a: Side
    b: Side


def changes(old: Mapping[str, str | None], new: Mapping[str, str | None], shared_only: bool = False) -> list[Change]:
    """Return the entries that differ between two tables.

    Use `shared_only` for a table that a run may not have filled, in which a missing entry was not removed.
    """
    every = (Change(name=name, before=old.get(name), after=new.get(name)) for name in {**old, **new})
    return [c for c in every if c.before != c.after and not (shared_only and None in (c.before, c.after))]


def flat(tables: Mapping[str, Mapping[str, object]], names: set[str]) -> dict[str, str]:
    """Return the rows of the named workflows as one table, with keys such as `workflow/row`."""
    return {f"{name}/{row}": str(value) for name in sorted(names) for row, value in tables.get(name, {}).items()}
