"""Pure functions that compare two runs, rank the changed inputs and suggest a next step.

The inputs that the outcome points at rank first. The others rank by how likely their kind of change is to matter.
"""

from __future__ import annotations

import shlex

from comfy_test.analysis.node_changes import breaks_between
from comfy_test.host.features.diff.evidence import clues_in, spellings, words_in
from comfy_test.host.features.diff.inputs import NOT_INSTALLED, inputs_between, not_compared, unreached_packages
from comfy_test.host.features.diff.model import Cause, Diff, Input, OutcomeChanges, Side
from comfy_test.host.features.diff.outcome import SEVERITY_RANK, outcome_between
from comfy_test.host.features.diff.priors import prior_of
from comfy_test.host.features.diff.run import Run
from comfy_test.host.images.stages import TRIPLE
from comfy_test.model.finding import listed

_POINTED_AT = 1000


def compare(a: Run, b: Run) -> Diff:
    """Return all differences between two runs."""
    outcome = outcome_between(a, b)
    breaking = tuple(breaks_between(a.lock.nodes, b.lock.nodes)) if b.registered else ()
    causes = causes_of(outcome, a, b, {each.node for each in breaking})
    gaps = [*not_compared("A", a), *not_compared("B", b)]
    if a.lock.pack and b.lock.pack and a.lock.pack.content_hash != b.lock.pack.content_hash:
        lacking = (label for label, run in (("A", a), ("B", b)) if not run.copy)
        gaps += [f"{label} has no intact copy of the pack in .source/: which files changed." for label in lacking]
    if unlike := a.lock.unlike_workflows(b.lock):
        gaps.append(f"A and B did not have the same stand-ins, so outputs are not compared for {listed(unlike)}.")
    return Diff(
        causes=causes,
        breaking=breaking,
        **dict(outcome),
        not_compared=tuple(gaps),
        identical=not (causes or breaking) and outcome == OutcomeChanges() and a.lock.verdict == b.lock.verdict,
        a=_side(a),
        b=_side(b),
    )


def _side(run: Run) -> Side:
    facts = run.lock.model_dump(include={"run_id", "timestamp", "lane", "verdict"})
    return Side(source=run.source, reason=run.results.reason if run.results else None, **facts)


def next_step(change: Input, a: Run, b: Run) -> str | None:
    """Return the obvious next step for a changed input, if there is one. It assumes that A is the good run."""
    old, new = a.lock, b.lock
    match change.kind:
        case "package":
            return _package(change, a, b)
        case "comfyui" if old.comfyui and new.comfyui and old.comfyui.commit and new.comfyui.commit:
            return f"Find the commit: comfy-test bisect PACK --good {old.comfyui.commit} --bad {new.comfyui.commit}"
        case "pack" | "file" | "graph" | "node":
            return f"Try the pack, or a fix, in A's environment: {_rerun(a)} --pack PATH"
        case "frontend" | "comfyui" | "python":
            return f"Try a fix in B's environment: {_rerun(b)} --pack PATH"
        case "peer" if (peer := old.peers.get(change.name)) and peer.commit and change.after:
            return f"Pin that peer pack to {peer.commit}."
    return None


def _package(change: Input, a: Run, b: Run) -> str | None:
    name, then = change.name, a.lock.packages.get(change.name)
    if then is None or change.before == NOT_INSTALLED:
        return None
    if change.after is None:
        return f"If the pack uses it, add `{name}` to requirements.txt."
    if name in TRIPLE or not (a.brought(name) or b.brought(name) or (b.copy and name in b.copy.required)):
        return f"A pin would change it for all of ComfyUI. Try a fix in B's environment: {_rerun(b)} --pack PATH"
    if then.direct:
        return f"Pin it to commit {then.direct.commit} in requirements.txt." if then.direct.commit else None
    return f"Pin `{name}=={then.version}` in requirements.txt, until the pack works with what B got."


def _rerun(run: Run) -> str:
    return shlex.join(["comfy-test", "rerun", run.source, *(["--lane", run.lane] if run.lane else [])])


def causes_of(outcome: OutcomeChanges, a: Run, b: Run, redefined: set[str]) -> tuple[Cause, ...]:
    """Return the changed inputs as causes, the likeliest first. A `redefined` node is one if a finding is about it."""
    clues = sorted(clues_in(outcome, a, b), key=lambda clue: -clue.strength)
    # A failed install's log lists every package, so only the failure's own message counts for a package that was never
    # installed.
    failures = {word for run in (a, b) for word in _install_failures(run)}
    unreached = [change for change in unreached_packages(a, b) if failures & spellings(change.name)]
    nodes = (
        Input(kind="node", name=n, before="defined", after="redefined" if n in b.lock.nodes else None)
        for n in redefined
    )
    blamed = [node for node in nodes if any(clue.points_at(node) for clue in clues)]
    ranked = []
    for change in (*inputs_between(a, b), *unreached, *blamed):
        weight, reason = prior_of(change, a, b)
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


def _is_worse(outcome: OutcomeChanges, a: Run, b: Run) -> bool:
    """Return whether B is worse than A, so that a next step is useful.

    A broken run says nothing about the pack, and after a fix there is nothing to do.
    """
    if a.lock.verdict != b.lock.verdict:
        return b.lock.verdict == "failed"
    more_severe = any(
        SEVERITY_RANK[c.after] > max(SEVERITY_RANK[c.before], SEVERITY_RANK["note"]) for c in outcome.findings
    )
    return more_severe or bool(outcome.outputs)
