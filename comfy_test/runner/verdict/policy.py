"""The table that turns evidence into a severity. No other code of the runner picks one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from comfy_test.model.codes import NOTES, WARNINGS
from comfy_test.model.finding import Finding, Severity
from comfy_test.runner.verdict.evidence import MADE_UP, Evidence

Ruling = Literal["broken", "no finding", "not run", "note", "warning", "error"]

_TABLE: tuple[tuple[Callable[[Evidence], object], Ruling], ...] = (
    (lambda e: e.owner == "tool", "broken"),
    (lambda e: e.without_pack == "same", "no finding"),
    (lambda e: e.need, "not run"),
    (lambda e: e.refusal and e.input in MADE_UP, "no finding"),
    (lambda e: e.effect == "handled" and e.input in ("degenerate", "blank"), "no finding"),
    (lambda e: e.stand_in and e.with_other_input == "changed", "not run"),
    # Nobody has promised that a generated graph works, so there it takes a control to rule a stand-in out.
    (lambda e: e.stand_in and e.input in MADE_UP and e.with_other_input != "same", "not run"),
    (lambda e: e.effect == "harmless" or (e.input == "blank" and not e.certain), "note"),
    (lambda e: e.owner == "other" and e.effect != "stopped" and _own_severity(e) != "error", "note"),
    (lambda e: e.owner != "pack" or e.doubtful or "untried" in (e.without_pack, e.with_other_input), "warning"),
    (lambda e: e.effect in ("handled", "tolerated") or e.input == "incidental", "warning"),
    (lambda e: e.certain, "error"),
    (lambda e: e.input == "degenerate" or e.with_other_input == "changed", "warning"),
    (lambda e: e.passes_on_cpu and e.effect == "stopped", "error"),
    (lambda e: e.input == "generated" and e.effect == "stopped", "warning"),
    (lambda e: e.effect in ("stopped", "broke"), "error"),
)
_NOTES_UNLESS_NAMED = ("pytest-not-collected",)
"""The codes that are only notes unless the user named the level. A pack's tests may be meant for another machine."""


def ruling_on(evidence: Evidence) -> Ruling:
    """Return what the first row that fits says about the evidence, or else the severity of its code."""
    ruling = next((ruling for fits, ruling in _TABLE if fits(evidence)), _own_severity(evidence))
    # A level that the user did not name must not fail the run.
    if evidence.unasked and ruling == "error":
        return "note" if evidence.code in _NOTES_UNLESS_NAMED else "warning"
    return ruling


def finding_for(evidence: Evidence) -> Finding | None:
    """Return the finding for the evidence, before the config's `ignore` rules, or None if it gives none."""
    match ruling_on(evidence):
        case "note" | "warning" | "error" as severity:
            shown = {name: value for name, value in vars(evidence).items() if name in Finding.model_fields}
            return Finding(severity=severity, **shown)
    return None


def _own_severity(evidence: Evidence) -> Severity:
    return "note" if evidence.code in NOTES else "warning" if evidence.code in WARNINGS else "error"
