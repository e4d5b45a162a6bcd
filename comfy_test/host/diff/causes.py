"""Ranks the changed inputs: those that the outcome points at, then the rest by their odds."""

from __future__ import annotations

from comfy_test.host.diff.advice import next_step
from comfy_test.host.diff.evidence import clues_in
from comfy_test.host.diff.inputs import inputs_between, unreached_packages
from comfy_test.host.diff.model import Cause, Outcome
from comfy_test.host.diff.names import spellings, words_in
from comfy_test.host.diff.odds import odds_of
from comfy_test.host.diff.outcome import GRAVITY
from comfy_test.host.diff.run import Run

_POINTED_AT = 1000


def causes_of(outcome: Outcome, a: Run, b: Run) -> tuple[Cause, ...]:
    clues = sorted(clues_in(outcome, a, b), key=lambda clue: -clue.strength)
    # A failed install's log lists every package, so only a failure's own message counts for these.
    failures = {word for run in (a, b) for word in _install_failures(run)}
    unreached = [change for change in unreached_packages(a, b) if failures & spellings(change.name)]
    ranked = []
    for change in (*inputs_between(a, b), *unreached):
        weight, reason = odds_of(change, a, b)
        if clue := next((clue for clue in clues if clue.points_at(change)), None):
            weight += _POINTED_AT + clue.strength
            reason = f"{clue.reason} {reason}" if change.kind == "package" else clue.reason
        ranked.append((weight, Cause(**change.model_dump(), reason=reason, evidence=clue is not None)))
    ranked.sort(key=lambda pair: (-pair[0], pair[1].kind, pair[1].name))
    worse = _is_worse(outcome, a, b)
    return tuple(cause.model_copy(update={"next": next_step(cause, a, b)}) if worse else cause for _, cause in ranked)


def _install_failures(run: Run) -> set[str]:
    errors = (found for found in run.findings if found.level == "install" and found.severity == "error")
    return words_in("\n".join(found.message for found in errors))


def _is_worse(outcome: Outcome, a: Run, b: Run) -> bool:
    """A broken run says nothing about the pack, and after a fix there is nothing to do."""
    if a.lock.verdict != b.lock.verdict:
        return b.lock.verdict == "failed"
    graver = any(GRAVITY[c.after] > max(GRAVITY[c.before], GRAVITY["note"]) for c in outcome.findings)
    return graver or bool(outcome.outputs)
