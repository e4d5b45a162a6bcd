"""Finds the node that made two uncached runs differ: one whose outputs differed although its inputs did not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations

from comfy_test.model.finding import InFile, listed
from comfy_test.runner.observations import NodeTraced, Place
from comfy_test.runner.verdict.evidence import Evidence, Owner

Trace = Mapping[str, NodeTraced]
"""The nodes of one run by id, in the order in which they ended."""


def judge_variation(
    runs: Sequence[Trace], own: Collection[str], where: Callable[[Place], InFile]
) -> Iterator[Evidence]:
    """Yield a finding for each node that gave different outputs for equal inputs in repeated runs."""
    reported = set()
    for node_id in dict.fromkeys(node_id for run in runs for node_id in run):
        if (pair := _differing(runs, node_id)) is None:
            continue
        # Randomness may have come in unseen, inside an object such as a model.
        suspects = _with_unseen_sources(node_id, runs[pair[0]])
        if any(_on_purpose(runs, suspect.node_id) for suspect in suspects):
            continue
        blamed = next((suspect for suspect in suspects if suspect.node in own), suspects[0])
        if blamed.node not in reported:
            reported.add(blamed.node)
            yield _finding(suspects, blamed, pair, own, where(blamed))
    if drifting := [_label(node) for node in runs[0].values() if len({t.widgets for t in _turns(runs, node)}) > 1]:
        message = (
            f"The values of {listed(drifting)} changed from run to run, so what follows from them is not compared."
        )
        yield Evidence("repeat-inconclusive", message, "Set any value that a script advances to fixed.")


def _differing(runs: Sequence[Trace], node_id: str) -> tuple[int, int] | None:
    """Return the first two runs in which a node had equal inputs and unequal outputs, or None."""
    for first, second in combinations([number for number, run in enumerate(runs) if node_id in run], 2):
        suspects = _with_unseen_sources(node_id, runs[first])
        twins = [(one, runs[second].get(one.node_id)) for one in suspects]
        same_inputs = all(other and one.inputs == other.inputs for one, other in twins)
        differs = [other is None or one.outputs != other.outputs for one, other in twins]
        if same_inputs and differs[0] and not any(differs[1:]):
            return first, second
    return None


def _with_unseen_sources(node_id: str, run: Trace) -> list[NodeTraced]:
    """Return a node, followed by those that pass it, even indirectly, a value that can't be compared."""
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
) -> Evidence:
    seen = suspects[0]
    message = f"{_label(seen)} gave other outputs in run {pair[1] + 1} than in run {pair[0] + 1}, with equal inputs."
    if others := [_label(suspect) for suspect in suspects[1:] if suspect.node in own]:
        message += f" The cause may lie in what it got from {listed(others, 3)}, which can't be compared."
    if blamed.node not in own:
        hint = "The node is not this pack's. The nodes after it could not be compared."
    elif blamed.seed:
        hint = f"Give the node its own torch.Generator or random.Random, seeded from `{blamed.seed}`."
    else:
        hint = 'Give the node a seed input. If it varies on purpose, let IS_CHANGED return float("nan").'
    owner: Owner = "pack" if blamed.node in own else "other"
    return Evidence("non-deterministic", message, hint, node=blamed.node, owner=owner, **where)


def _label(node: NodeTraced) -> str:
    return f"{node.node} (node {node.node_id})"
