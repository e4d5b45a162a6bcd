"""Builds a graph as a tree of nodes, and converts it to the prompt that ComfyUI accepts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from comfy_test.model.workflow import Json

TINY_MODELS = "ComfyTestTinyModels"
SINK = "PreviewAny"


@dataclass(frozen=True)
class Node:
    """A node of a generated graph, with its inputs. `node[slot]` gives a link to one of its outputs."""

    kind: str
    inputs: dict[str, Any]

    def __getitem__(self, slot: int) -> Link:
        return Link(self, slot)

    def upstream(self) -> Iterator[Node]:
        """Yield this node and every node that its inputs come from, directly or indirectly."""
        yield self
        for value in self.inputs.values():
            if isinstance(value, Link):
                yield from value.node.upstream()


@dataclass(frozen=True)
class Link:
    """A reference to one output of a node, for use as another node's input."""

    node: Node
    slot: int


def node(kind: str, /, **inputs: Any) -> Node:
    """Create a node of the type `kind`, with the keyword arguments as its inputs."""
    return Node(kind, inputs)


@dataclass(frozen=True)
class Graph:
    """An API-format prompt, with the ids of the node under test and of the nodes that show its outputs."""

    prompt: Json
    target: str
    """The id of the node under test."""
    sinks: tuple[str, ...] = ()

    @property
    def has_tiny_models(self) -> bool:
        """Whether the graph uses the small models with random weights."""
        return any(each["class_type"] == TINY_MODELS for each in self.prompt.values())

    def frontend_extra_data(self) -> Json:
        """Return the extra data that the frontend sends with a prompt, as far as nodes commonly read it."""
        nodes = [
            {
                "id": int(number) if number.isdecimal() else number,
                "type": each["class_type"],
                "title": each["class_type"],
                "mode": 0,
                "pos": [0, 0],
                "size": [200, 100],
                "properties": {},
                "inputs": [],
                "outputs": [],
                "widgets_values": [value for value in each["inputs"].values() if not isinstance(value, list)],
            }
            for number, each in self.prompt.items()
        ]
        return {"extra_pnginfo": {"workflow": {"nodes": nodes, "links": [], "groups": [], "extra": {}, "version": 0.4}}}

    def for_a_plain_comfyui(self) -> Json:
        """Return the prompt for a user's ComfyUI, with an SD 1.5 checkpoint instead of the tiny models."""
        loader = {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": "v1-5-pruned-emaonly.safetensors"}}
        return {number: loader if each["class_type"] == TINY_MODELS else each for number, each in self.prompt.items()}


def graph_of(target: Node, sinks: list[Node], id_prefix: str = "") -> Graph:
    """Convert the node under test and its output nodes to a graph, in which equal nodes are merged."""
    prompt: Json = {}
    placed: list[Node] = []

    def place(one: Node) -> str:
        if one not in placed:
            inputs = {name: written(value) for name, value in one.inputs.items()}
            placed.append(one)
            prompt[f"{id_prefix}{len(placed)}"] = {"class_type": one.kind, "inputs": inputs}
        return f"{id_prefix}{placed.index(one) + 1}"

    def written(value: Any) -> Any:
        if isinstance(value, Link):
            return [place(value.node), value.slot]
        return {"__value__": value} if isinstance(value, list) else value  # ComfyUI reads a bare list as a link.

    return Graph(prompt, place(target), tuple(map(place, sinks)))
