"""Generates smaller forms of a prompt for the level `shrink` to try. This module runs no prompt."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from comfy_test.comfyui.workflows import feeders_of, links_of
from comfy_test.model.signature import signature_of
from comfy_test.model.workflow import Json
from comfy_test.runner.workflows.stand_ins.partial import SINK, preview_of

_SIZE = {"width": 512, "height": 512}
_BLANK_SOURCES: dict[str, Json] = {
    "IMAGE": {"class_type": "EmptyImage", "inputs": {**_SIZE, "batch_size": 1, "color": 0x808080}},
    "LATENT": {"class_type": "EmptyLatentImage", "inputs": {**_SIZE, "batch_size": 1}},
    "MASK": {"class_type": "SolidMask", "inputs": {**_SIZE, "value": 1.0}},
}
"""For each type, a built-in node that makes a value without needing a file or a model."""


def smaller_forms(prompt: Json, failing: str, definitions: Json) -> Iterator[Json]:
    """Yield prompts that keep the failing node and are smaller than `prompt`, with the smallest first."""
    ends = [key for key, node in prompt.items() if definitions.get(node["class_type"], {}).get("output_node")]
    if failing in ends:
        forms = [_needed_by(prompt, [failing])]
    else:
        preview = _free_id(prompt)
        forms = [_needed_by({**prompt, preview: preview_of(failing)}, [preview])]
    forms += [_needed_by(prompt, [other for other in ends if other != end]) for end in ends]
    for key in sorted(prompt, key=lambda key: key != failing):
        for inputs, added in _other_inputs(prompt, key, definitions):
            forms.append(_needed_by({**prompt, **added, key: {**prompt[key], "inputs": inputs}}, ends))
    simpler = (form for form in forms if failing in form and _size_of(form) < _size_of(prompt))
    return iter(sorted(simpler, key=_size_of))


def _other_inputs(prompt: Json, key: str, definitions: Json) -> Iterator[tuple[Json, Json]]:
    """Yield each way to simplify one link into a node, as the node's new inputs and the nodes to add.

    An optional link can be removed. A link can also come from a blank value, or bypass its source node.
    """
    inputs, declared = prompt[key]["inputs"], signature_of(definitions.get(prompt[key]["class_type"], {})).inputs
    for name, link in inputs.items():
        if not (kind := _type_of(prompt, link, definitions)):
            continue
        if any(each.name == name and not each.required for each in declared):
            yield {other: value for other, value in inputs.items() if other != name}, {}
        if kind in _BLANK_SOURCES:
            yield {**inputs, name: [blank := _free_id(prompt), 0]}, {blank: _BLANK_SOURCES[kind]}
        for source, slot in links_of(prompt, str(link[0])):
            if _type_of(prompt, [source, slot], definitions) == kind:
                yield {**inputs, name: [source, slot]}, {}


def _type_of(prompt: Json, link: Any, definitions: Json) -> str | None:
    """Return the type that a link carries, or None if the value is no link."""
    if not (isinstance(link, list) and len(link) == 2 and isinstance(link[1], int) and str(link[0]) in prompt):
        return None
    outputs = signature_of(definitions.get(prompt[str(link[0])]["class_type"], {})).outputs
    return outputs[link[1]] if 0 <= link[1] < len(outputs) else None


def _needed_by(prompt: Json, ends: Iterable[str]) -> Json:
    needed = {each for end in ends for each in (end, *feeders_of(prompt, end))}
    return {key: node for key, node in prompt.items() if key in needed}


def _size_of(prompt: Json) -> tuple[int, int, int]:
    """Return a sort key for a prompt's size. Blank sources and the preview node count less than other nodes."""
    plain = {SINK, *(node["class_type"] for node in _BLANK_SOURCES.values())}
    links = sum(1 for key in prompt for _ in links_of(prompt, key))
    return sum(node["class_type"] not in plain for node in prompt.values()), len(prompt), links


def _free_id(prompt: Json) -> str:
    return next(str(number) for number in count(1) if str(number) not in prompt)
