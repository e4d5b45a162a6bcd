"""Which node made two uncached runs differ: one whose outputs did, though its inputs did not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations

from comfy_test.model.finding import Finding, InFile, finding, listed
from comfy_test.runner.observations import NodeTraced, Place

Trace = Mapping[str, NodeTraced]
"""One run's nodes by id, in the order that they ended."""


def judge_variation(runs: Sequence[Trace], own: Collection[str], where: Callable[[Place], InFile]) -> Iterator[Finding]:
    told = set()
    for node_id in dict.fromkeys(node_id for run in runs for node_id in run):
        if (pair := _differing(runs, node_id)) is None:
            continue
        # Randomness may have come in unseen, inside an object such as a model.
        suspects = _with_unseen_sources(node_id, runs[pair[0]])
        if any(_on_purpose(runs, suspect.node_id) for suspect in suspects):
            continue
        blamed = next((suspect for suspect in suspects if suspect.node in own), suspects[0])
        if blamed.node not in told:
            told.add(blamed.node)
            yield _finding(suspects, blamed, pair, own, where(blamed))
    if drifting := [_label(node) for node in runs[0].values() if len({t.widgets for t in _turns(runs, node)}) > 1]:
        message = (
            f"The values of {listed(drifting)} changed from run to run, so what follows from them is not compared."
        )
        yield finding("note", "repeat-inconclusive", message, "Set any value that a script advances to fixed.")


def _differing(runs: Sequence[Trace], node_id: str) -> tuple[int, int] | None:
    """The first two runs in which the node had equal inputs and unequal outputs."""
    for first, second in combinations([number for number, run in enumerate(runs) if node_id in run], 2):
        suspects = _with_unseen_sources(node_id, runs[first])
        twins = [(one, runs[second].get(one.node_id)) for one in suspects]
        same_inputs = all(other and one.inputs == other.inputs for one, other in twins)
        differs = [other is None or one.outputs != other.outputs for one, other in twins]
        if same_inputs and differs[0] and not any(differs[1:]):
            return first, second
    return None


def _with_unseen_sources(node_id: str, run: Trace) -> list[NodeTraced]:
    """The node, and then those that feed it, however indirectly, with something that can't be compared."""
    found = [node_id]
    for each in found:
        found += [source for source in dict.fromkeys(run[each].unseen_from) if source in run and source not in found]
    return [run[each] for each in found]


def _on_purpose(runs: Sequence[Trace], node_id: str) -> bool:
    turns = [run[node_id] for run in runs if node_id in run]
    says_so = any(turn.always_changed for turn in turns) or len({turn.is_changed for turn in turns}) > 1
    return says_so and not any(turn.seed for turn in turns)


def _turns(runs: Sequence[Trace], node: NodeTraced) -> list[NodeTraced]:
    return [run[node.node_id] for run in runs if node.node_id in run]


def _finding(
    suspects: Sequence[NodeTraced], blamed: NodeTraced, pair: tuple[int, int], own: Collection[str], where: InFile
) -> Finding:
    seen = suspects[0]
    message = f"{_label(seen)} gave other outputs in run {pair[1] + 1} than in run {pair[0] + 1}, with equal inputs."
    if others := [_label(suspect) for suspect in suspects[1:] if suspect.node in own]:
        message += f" The cause may lie in what it got from {listed(others, 3)}, which can't be compared."
    if blamed.node not in own:
        hint = "It is not this pack's node. The nodes after it could not be compared."
    elif blamed.seed:
        hint = f"Draw from a generator of its own, made from `{blamed.seed}`: torch.Generator, or random.Random."
    else:
        hint = 'Give it a seed input. If it varies on purpose, say so: let IS_CHANGED return float("nan").'
    return finding(
        "warning" if blamed.node in own else "note", "non-deterministic", message, hint, node=blamed.node, **where
    )


def _label(node: NodeTraced) -> str:
    return f"{node.node} (node {node.node_id})"
