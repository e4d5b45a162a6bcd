"""The fault that a search looks for, the smallest run that shows it, and the result of the search."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Literal

from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED, EXIT_USAGE
from comfy_test.host.features.bisect.history import Commit, History
from comfy_test.host.features.bisect.search import Verdict
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.request import Request
from comfy_test.model.levels import LEVELS, with_needs
from comfy_test.model.result import TestResult

_ON_COMFYUI = tuple(name for name, level in LEVELS.items() if level.needs or level.provides)
_EXECUTION = ("execution_light", "execution")
_VARIES = re.compile(r"\b0x[0-9a-f]+|\b[0-9a-f]{8}[0-9a-f-]*\b|/tmp/\S+|\b\d+(\.\d+)*")
"""The parts of a message that differ between runs: addresses, ids, temporary files, times and versions."""
Ending = Literal["found", "undecided", "wrong-ends", "broken", "interrupted"]
EXIT_CODES: dict[Ending, int] = {
    "found": EXIT_PASSED,
    "undecided": EXIT_FAILED,
    "wrong-ends": EXIT_USAGE,
    "broken": EXIT_BROKEN,
    "interrupted": EXIT_INTERRUPTED,
}


@dataclass(frozen=True)
class Fault:
    """One reason why a run failed, in a form that can be compared between commits."""

    level: str
    code: str
    message: str
    place: str = ""
    node: str | None = None
    workflow: str | None = None

    def is_same(self, other: Fault) -> bool:
        """Return whether two faults are the same.

        The level is ignored, because a cause is reported by whichever level meets it first.
        """
        own, theirs = (replace(each, level="", message=_VARIES.sub("#", each.message)) for each in (self, other))
        return own == theirs

    def __str__(self) -> str:
        where = f" at {self.place}" if self.place else f" in {self.workflow}" if self.workflow else ""
        return f"{self.code}{where}: {' '.join(self.message.split())}"


def faults_in(results: TestResult) -> list[Fault]:
    """Return the faults that failed a run, in order. Those that can't depend on ComfyUI come last."""
    failed = {level.name: level.reason or "" for level in results.level_results if level.status == "failed"}
    errors = [found for found in results.findings if found.severity == "error"]
    warnings = [found for found in results.findings if found.severity == "warning"]
    strict = [found for found in warnings if found.code in failed.get(found.level, "").split(", ")]
    faults = [Fault(f.level, f.code, f.message, f.place, f.node, f.workflow) for f in [*errors, *strict]]
    executing = next((name for name in _EXECUTION if name in failed), "execution")
    faults += [
        Fault(executing, "workflow-failed", workflow.error or "", workflow=workflow.name)
        for workflow in results.workflows
        if workflow.status == "fail" and all(fault.workflow != workflow.name for fault in faults)
    ]
    # With --strict, a warning from before the first level fails the run.
    if not faults and results.verdict == "failed":
        faults = [Fault(f.level, f.code, f.message, f.place, f.node, f.workflow) for f in warnings]
    return sorted(faults, key=lambda fault: fault.level not in _ON_COMFYUI)


def verdict_on(results: TestResult, fault: Fault) -> Verdict | None:
    """Return a commit's verdict for the fault, or None if its run broke too early to decide."""
    if any(map(fault.is_same, faults_in(results))):
        return "bad"
    if results.reason:
        return None
    # Another failure hides nothing if the level that shows the fault still ran and passed.
    cleared = any(level.name == fault.level and level.status == "passed" for level in results.level_results)
    return "good" if results.verdict == "passed" or cleared else "other"


def up_to_fault(request: Request, results: TestResult, fault: Fault) -> Request:
    """Return the request without the levels that can't cause the fault: later ones, and static checks."""
    if fault.level not in _ON_COMFYUI:
        return request
    earlier = _ON_COMFYUI[: _ON_COMFYUI.index(fault.level)]
    ran = [name for name in results.provenance.levels if name in earlier and not LEVELS[name].adds_itself]
    return replace(request, levels=with_needs([*ran, fault.level]), last_level=None)


def only_fault(request: Request, results: TestResult, fault: Fault) -> Request:
    """Return the request with only the fault's level and workflow.

    That may not show the fault, because something that ran earlier may be part of its cause.
    """
    if fault.level not in _ON_COMFYUI:
        return request
    ran = [workflow.name for workflow in results.workflows if workflow.status != "skipped"]
    if fault.level in _EXECUTION and fault.workflow in ran and len(ran) > 1:
        request = replace(request, filters=replace(request.filters, only=(fault.workflow,)))
    return replace(request, levels=with_needs([fault.level]), last_level=None)


@dataclass(frozen=True)
class BisectStep:
    """One tested commit, with its verdict and its run."""

    commit: Commit
    verdict: Verdict | Literal["broken"]
    detail: str | None
    """The problem that the run had, unless that is only the fault that the search looks for."""
    run: LaneRun


@dataclass(frozen=True)
class BisectResult:
    """How a search ended, with its steps and the commits that remain suspects."""

    ending: Ending
    reason: str | None
    history: History
    fault: Fault | None
    steps: tuple[BisectStep, ...]
    suspects: tuple[Commit, ...]

    @property
    def answer(self) -> Commit | None:
        """The first commit with the fault, or None if the search did not find it."""
        return self.suspects[0] if self.ending == "found" else None
