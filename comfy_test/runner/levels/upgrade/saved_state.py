"""Saves each node with distinct widget values in the earlier release, to see which widgets get them in the new one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

from comfy_test.model.browser import Loaded
from comfy_test.model.signature import NodeInput, Signature
from comfy_test.model.workflow import Json, Workflow

Load = Callable[[Workflow], Loaded | None]
"""A function that loads a workflow in a frontend. It returns None if that fails."""
_BATCH = 30
_COPIES = 3
"""The number of copies of a changed node. Boolean widgets have only two values, so one copy can't tell them apart."""


@dataclass(frozen=True)
class SavedNodes:
    """Some nodes as the earlier release saves them."""

    graph: Json
    """The workflow in the editor's format."""
    prompt: Json
    """The nodes in API format, with only the values that the earlier release itself saves and loads unchanged."""


def save_nodes(old: Mapping[str, Signature], new: Mapping[str, Signature], load: Load) -> list[SavedNodes]:
    """Have the earlier release's frontend save each node of `old`. A node that it can't save is left out."""
    nodes = [node for node, signature in old.items() if any(each.widget for each in signature.inputs)]

    def save(some: Sequence[str]) -> Iterator[SavedNodes]:
        copies = [(node, copy) for node in some for copy in range(1 if old[node] == new[node] else _COPIES)]
        prompt = {
            str(number): {"class_type": node, "inputs": _distinct_values(old[node], new[node], copy)}
            for number, (node, copy) in enumerate(copies, 1)
        }
        drawn = load(Workflow(name="nodes", file="nodes.json", shape="api", graph=prompt))
        for node in drawn.graph.get("nodes", ()) if drawn else ():
            # Only the newest frontends save values by name, so most users' workflows have only positions.
            node.pop("widgets_values_named", None)
        if drawn and (again := load(_as_workflow(drawn.graph))):
            yield SavedNodes(drawn.graph, _common_values(prompt, again.prompt))
        else:
            for half in _halves(some):
                yield from save(half)

    return [saved for start in range(0, len(nodes), _BATCH) for saved in save(nodes[start : start + _BATCH])]


def load_nodes(saved: SavedNodes, load: Load) -> Json:
    """Load saved nodes in the new release, and return their prompt. A node that fails to load is left out."""
    if loaded := load(_as_workflow(saved.graph)):
        return loaded.prompt
    halves = _halves(saved.graph["nodes"])
    parts = (load_nodes(SavedNodes(saved.graph | {"nodes": half}, saved.prompt), load) for half in halves)
    return {key: node for part in parts for key, node in part.items()}


def _halves(nodes: Sequence[Any]) -> list[Sequence[Any]]:
    """Split nodes that failed together, so that each half can be tried alone. A single node gives no halves."""
    middle = len(nodes) // 2
    return [nodes[:middle], nodes[middle:]] if middle else []


def _as_workflow(graph: Json) -> Workflow:
    """Return an editor-format graph in the form that the frontend is asked to load."""
    return Workflow(name="nodes", file="nodes.json", graph=graph)


def _common_values(first: Json, second: Json) -> Json:
    """Return a prompt with only those nodes and values that are the same in both."""
    return {
        key: node | {"inputs": {name: v for name, v in node["inputs"].items() if second[key]["inputs"].get(name) == v}}
        for key, node in first.items()
        if key in second
    }


def _distinct_values(old: Signature, new: Signature, copy: int) -> Json:
    """Return a valid value for each widget, which differs from those of the others as far as its range allows."""
    successors = {each.name: each for each in new.inputs}
    widgets = enumerate((each for each in old.inputs if each.widget), 1)
    return {each.name: _distinct_value(each, successors.get(each.name), place, copy) for place, each in widgets}


def _distinct_value(widget: NodeInput, successor: NodeInput | None, place: int, copy: int) -> Any:
    if widget.type == "BOOLEAN":
        return bool(place >> copy & 1)
    if widget.type == "STRING":
        return f"text {place}"
    if widget.type == "COMBO":
        # The first copy gets a choice that the new release has removed, to show whether a script maps it to a new one.
        choices = widget.choices or ()
        lost = [each for each in choices if successor and successor.choices and each not in successor.choices]
        if lost and not copy:
            return lost[0]
        return choices[(place + copy) % len(choices)] if choices else f"file {place}"
    low, high = -inf if widget.min is None else widget.min, inf if widget.max is None else widget.max
    start = min(max(low, 0), high)
    if widget.type == "INT":
        return int(start + (place + 7 * copy) % min(high - start + 1, 1000))
    return round(start + min(high - start, 1) * ((place + 7 * copy) % 49 + 1) / 50, 2)
