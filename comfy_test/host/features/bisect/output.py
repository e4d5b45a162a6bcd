"""The text and the JSON that describe a search."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from comfy_test.host.features.bisect.faults import BisectResult, BisectStep
from comfy_test.host.features.bisect.history import Commit
from comfy_test.host.features.bisect.search import SearchState
from comfy_test.model.finding import counted, listed

_SUBJECT = 44
_LISTED = 30


def step_line(step: BisectStep, then: SearchState | str) -> str:
    """Return the line for one step. `then` is the search's state after the step, or the role of an end."""
    subject = step.commit.subject
    subject = subject if len(subject) <= _SUBJECT else f"{subject[: _SUBJECT - 3]}..."
    if isinstance(then, SearchState):
        more = f", about {counted(then.steps_left, 'step')}" if then.to_try else ""
        then = f"{counted(len(then.suspects), 'commit')} left{more}"
    seconds = step.run.results.duration_seconds
    line = f"{step.verdict:6} {step.commit.sha[:8]} {subject:{_SUBJECT}} {seconds:4.0f} s  {then}"
    if step.detail is None or step.verdict == "broken":
        return line
    lead = {"other": "Fails in another way: ", "good": "The fault is absent, but there is another: "}
    return f"{line}\n       {lead.get(step.verdict, '')}{step.detail}"


def conclusion(outcome: BisectResult) -> Iterator[str]:
    """Yield the lines that explain how a search ended."""
    match outcome.ending:
        case "found":
            yield from _found(outcome, outcome.suspects[0])
        case "undecided":
            yield from _undecided(outcome)
        case "wrong-ends":
            yield f"Nothing was searched: {outcome.reason}"
            yield f"Output: {outcome.steps[-1].run.folder}"
        case "broken":
            yield f"The search stopped early: {outcome.reason}"
            yield from (f"Output: {step.run.folder}" for step in outcome.steps[-1:] if step.verdict == "broken")
            yield from _so_far(outcome)
        case "interrupted":
            yield "Interrupted."
            yield from _so_far(outcome)


def as_json(outcome: BisectResult) -> dict[str, Any]:
    """Return the document that `bisect --json` prints."""

    def named(commit: Commit) -> dict[str, str]:
        return {"commit": commit.sha, "subject": commit.subject}

    return {
        "schema": 1,
        "outcome": outcome.ending,
        "reason": outcome.reason,
        "answer": outcome.answer and named(outcome.answer),
        "candidates": [named(commit) for commit in outcome.suspects],
        "good": outcome.history.good.sha,
        "bad": outcome.history.bad.sha,
        "commits": len(outcome.history.between),
        "fault": outcome.fault and vars(outcome.fault),
        "steps": [
            {
                **named(step.commit),
                "verdict": step.verdict,
                "detail": step.detail,
                "seconds": step.run.results.duration_seconds,
                "dir": str(step.run.folder),
            }
            for step in outcome.steps
        ],
    }


def _found(outcome: BisectResult, answer: Commit) -> Iterator[str]:
    step = _step_of(outcome, answer)
    yield f"{answer.sha[:8]} is the first commit with the fault."
    if len(answer.parents) > 1:
        yield "This commit is a merge, and the fault appears only when its two sides are joined."
    parent = next((each for each in outcome.steps if each.commit.sha in answer.parents), None)
    if parent and (changes := _package_changes(parent, step)):
        yield f"The cause may be a package, as these differ from its parent's: {listed(changes, 8)}."
    tried = [each for each in outcome.steps if each.commit != outcome.history.bad]
    if others := [each.commit.sha[:8] for each in tried if each.verdict == "other"]:
        yield f"The pack fails in another way at {listed(others)}, which is not taken for this fault."
    yield f"Output: {step.run.folder}"


def _undecided(outcome: BisectResult) -> Iterator[str]:
    suspects, verdicts = outcome.suspects, {step.commit.sha: step.verdict for step in outcome.steps}
    yield f"No single commit can be named. Any of these {len(suspects)} may have introduced the fault:"
    lines = [f"  {'bad' if each is suspects[-1] else verdicts.get(each.sha, 'untried'):7} {each}" for each in suspects]
    if len(lines) > _LISTED:
        lines[_LISTED // 2 : -_LISTED // 2] = [f"  ... and {len(lines) - _LISTED} more, which --json lists"]
    yield from lines
    if any(verdicts.get(commit.sha) == "skip" for commit in suspects):
        yield "ComfyUI itself can't be run at those marked skip."
    if first := next((commit for commit in suspects if verdicts.get(commit.sha) == "other"), None):
        yield (
            f"The fault is first seen at {suspects[-1].sha[:8]}, but the pack already fails at {first.sha[:8]}, in a "
            f"way that may hide it: {_step_of(outcome, first).detail}"
        )
        yield "Fix that, and search again."


def _so_far(outcome: BisectResult) -> Iterator[str]:
    if good := _last_good(outcome):
        ends = f"--good {good.commit.sha} --bad {outcome.suspects[-1].sha}"
        yield f"{len(outcome.suspects)} of {counted(len(outcome.history.between), 'commit')} left. Continue: {ends}"
    else:
        yield f"Nothing is ruled out yet: {outcome.history.good.sha[:8]}..{outcome.history.bad.sha[:8]}"


def _step_of(outcome: BisectResult, commit: Commit) -> BisectStep:
    return next(step for step in outcome.steps if step.commit.sha == commit.sha)


def _last_good(outcome: BisectResult) -> BisectStep | None:
    """Return the latest good step. Except for the ends, no good step is an ancestor of an earlier one."""
    steps = [step for step in outcome.steps if step.verdict == "good" and step.commit.sha != outcome.history.bad.sha]
    return steps[-1] if steps else None


def _package_changes(before: BisectStep, after: BisectStep) -> list[str]:
    old, new = (step.run.results.provenance.packages for step in (before, after))
    names = sorted(name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    return [f"{name} {old.get(name, 'absent')} -> {new.get(name, 'absent')}" for name in names]
