"""The document that `diff --json` prints. `before` is A's and `after` is B's; null is what a run doesn't have.

Compares two tables of names and values.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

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
    "peer",
    "setting",
    "seed",
    "model",
    "hardware",
    "tool",
]
BreakCode = Literal[
    "node-removed",
    "widget-removed",
    "widget-inserted",
    "widgets-reordered",
    "control-changed",
    "input-removed",
    "input-required",
    "input-type-changed",
    "choice-removed",
    "range-narrowed",
    "output-removed",
    "outputs-reordered",
    "output-type-changed",
]


class Change(Data):
    name: str
    before: str | None
    after: str | None


class Input(Change):
    """A change in what went into the run."""

    kind: Kind


class Cause(Input):
    reason: str
    evidence: bool
    """The runs' outcomes point at it. Otherwise it is ranked by what sort of change it is."""
    next: str | None = None


class FindingChange(Data):
    change: Literal["new", "gone", "severity"]
    before: Severity | None
    after: Severity | None
    finding: Finding
    """B's, unless it is gone."""


class Timing(Data):
    kind: Literal["level", "workflow"]
    name: str
    before: float
    after: float


class OutcomeChanges(Data):
    """The changes in what came out."""

    findings: tuple[FindingChange, ...] = ()
    levels: tuple[Change, ...] = ()
    workflows: tuple[Change, ...] = ()
    outputs: tuple[Change, ...] = ()
    times: tuple[Timing, ...] = ()


class Break(Data):
    """A change to a node that users' saved workflows don't survive."""

    code: BreakCode
    node: str
    input: str | None = None
    message: str


class Side(Data):
    source: str
    run_id: str
    timestamp: str
    lane: str
    verdict: Verdict
    reason: str | None


class Diff(Data):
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
    """`shared_only` is for a table that a run may not have filled: what is missing there was not removed."""
    every = (Change(name=name, before=old.get(name), after=new.get(name)) for name in {**old, **new})
    return [c for c in every if c.before != c.after and not (shared_only and None in (c.before, c.after))]


def flat(tables: Mapping[str, Mapping[str, object]], names: set[str]) -> dict[str, str]:
    """The rows of the named workflows, as `workflow/row`."""
    return {f"{name}/{row}": str(value) for name in sorted(names) for row, value in tables.get(name, {}).items()}
