"""The diff of two runs, as a pure function."""

from __future__ import annotations

from comfy_test.host.diff.causes import causes_of
from comfy_test.host.diff.inputs import not_compared
from comfy_test.host.diff.model import Diff, Outcome, Side
from comfy_test.host.diff.nodes import breaks_between
from comfy_test.host.diff.outcome import outcome_between
from comfy_test.host.diff.run import Run


def compare(a: Run, b: Run) -> Diff:
    outcome = outcome_between(a, b)
    causes = causes_of(outcome, a, b)
    breaking = tuple(breaks_between(a.lock.nodes, b.lock.nodes)) if b.registered else ()
    gaps = [*not_compared("A", a), *not_compared("B", b)]
    if a.lock.pack and b.lock.pack and a.lock.pack.content_hash != b.lock.pack.content_hash:
        lacking = (label for label, run in (("A", a), ("B", b)) if not run.copy)
        gaps += [f"{label} has no intact copy of the pack in .source/: which files changed." for label in lacking]
    return Diff(
        causes=causes,
        breaking=breaking,
        **dict(outcome),
        not_compared=tuple(gaps),
        identical=not (causes or breaking) and outcome == Outcome() and a.lock.verdict == b.lock.verdict,
        a=_side(a),
        b=_side(b),
    )


def _side(run: Run) -> Side:
    facts = run.lock.model_dump(include={"run_id", "timestamp", "lane", "verdict"})
    return Side(source=run.source, reason=run.results.reason if run.results else None, **facts)
