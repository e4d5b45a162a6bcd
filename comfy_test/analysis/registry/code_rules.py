"""The Registry's rules for Python code. ruff finds the violations, as it does for `comfy node publish`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from comfy_test.analysis.registry.objection import Objection
from comfy_test.model.finding import counted
from comfy_test.model.job import RuleViolation

_PARSE = "The Registry's standards forbid it, as a workflow could make it run any code. Parse the text instead."
RULES = {
    "S102": ("calls `exec`", _PARSE),
    "S307": ("calls `eval`", f"{_PARSE} `ast.literal_eval` reads plain values."),
    "E702": (
        "has several statements on one line",
        "Split the line. `comfy node publish` warns that it will refuse this.",
    ),
}
"""For each ruff rule, the words that describe a violation, and the hint."""
_MOST_PLACES = 100


def code_objections(violations: Sequence[RuleViolation]) -> Iterator[Objection]:
    """Yield one objection for each rule that is broken, with all its places."""
    for rule, (what, hint) in RULES.items():
        if places := list(dict.fromkeys((each.file, each.line) for each in violations if each.rule == rule)):
            message = f"The pack {what} in {counted(len(places), 'place')} (ruff's {rule})."
            detail = "\n".join(f"{file}:{line}" for file, line in places[:_MOST_PLACES]) if places[1:] else None
            yield Objection("registry-code-rule", message, hint, *places[0], detail, tolerated=rule == "E702")
