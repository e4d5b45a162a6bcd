"""Builds a graph as a tree of nodes, and converts it to the prompt that ComfyUI accepts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from comfy_test.comfyui.workflows import tables_in
from comfy_test.model.workflow import Json
from comfy_test.runner.workflows.stand_ins.offer import Caps, Offer
from comfy_test.runner.workflows.stand_ins.recipes import Model, Recipe, recipe_of

_MODEL_INPUTS = {
    "ckpt_name": "checkpoints",
    "unet_name": "diffusion_models",
    "clip_name": "text_encoders",
    "vae_name": "vae",
}
_FEW_STEPS = Caps(steps=4, side=2**20)
_WAN = Model.usual("wan")


def _narrower(family: str, **sizes: float) -> Recipe:
    """Return a family's checkpoint with smaller sizes than a workflow gets, as hundreds of graphs sample with it."""
    recipe = Model.usual(family).checkpoint()
    return replace(recipe, narrow=recipe.narrow | sizes)


STAND_INS = {
    "v1-5-pruned-emaonly.safetensors": _narrower("sd15", num_heads=2),
    "flux1-dev-fp8.safetensors": _narrower("flux", mlp_ratio=1.0),
    "wan2.1_t2v_14B_fp8_scaled.safetensors": _WAN.diffusion_model(),
    "umt5_xxl_fp8_e4m3fn_scaled.safetensors": recipe_of(_WAN.encoders[0]),
    "wan_2.1_vae.safetensors": recipe_of(_WAN.vae),
}
"""The stand-in models of generated graphs, by the names of the real files that a saved graph gets."""
PREFIX = "comfy-test-"
"""What those names start with while a graph runs, so that a real model is never loaded in their place."""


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
    has_few_steps: bool = False
    spare: Json = field(default_factory=dict)
    """Extra loaders and text encoders, linked to no output, which make ComfyUI keep their earlier results cached."""

    @property
    def prompt_to_post(self) -> Json:
        """The prompt as it is sent to ComfyUI, with the spare nodes. A saved example has `prompt` alone."""
        return self.prompt | self.spare

    @property
    def offer(self) -> Offer | None:
        """The stand-in models that the graph loads, if it loads any."""
        files: dict[str, dict[str, Recipe]] = {}
        for inputs, slot in self._stand_in_inputs(self.prompt_to_post):
            files.setdefault(_MODEL_INPUTS[slot], {})[inputs[slot]] = STAND_INS[inputs[slot].removeprefix(PREFIX)]
        return Offer(files, _FEW_STEPS if self.has_few_steps else None) if files else None

    @staticmethod
    def _stand_in_inputs(prompt: Json) -> list[tuple[Json, str]]:
        names = [PREFIX + name for name in STAND_INS]
        every = [each.get("inputs", {}) for each in tables_in(list(prompt.values()))]
        return [(inputs, slot) for inputs in every for slot in _MODEL_INPUTS if inputs.get(slot) in names]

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
            for number, each in self.prompt_to_post.items()
        ]
        return {"extra_pnginfo": {"workflow": {"nodes": nodes, "links": [], "groups": [], "extra": {}, "version": 0.4}}}

    def for_a_plain_comfyui(self) -> Json:
        """Return the prompt for a user's ComfyUI, with the names of real models in place of the stand-ins."""
        prompt = deepcopy(self.prompt)
        for inputs, slot in self._stand_in_inputs(prompt):
            inputs[slot] = inputs[slot].removeprefix(PREFIX)
        return prompt


def graph_of(target: Node, sinks: list[Node], id_prefix: str = "", spare: Iterable[Node] = ()) -> Graph:
    """Build the `Graph` that runs `target` and its `sinks`. Equal nodes are merged, and `spare` nodes are set apart."""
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

    target_id, sink_ids, needed = place(target), tuple(map(place, sinks)), dict(prompt)
    for one in spare:
        place(one)
    return Graph(needed, target_id, sink_ids, spare={key: each for key, each in prompt.items() if key not in needed})
