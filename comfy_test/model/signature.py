"""Node signatures, which are the parts of a node's definition that users' saved workflows rely on."""

from __future__ import annotations

from typing import Any

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json

_WIDGETS = ("INT", "FLOAT", "STRING", "BOOLEAN", "COMBO")
_MOST_CHOICES = 200


class NodeInput(Data):
    """One input of a node, with its type and the values that it accepts."""

    name: str
    type: str
    required: bool
    widget: bool
    """Whether the input is a widget, whose value is saved by its position among the node's widgets."""
    control: bool = False
    """Whether the frontend adds a second widget after this one, as it does for a seed."""
    choices: tuple[str, ...] | None = None
    """The choices of a list. None if the input is not a list, lists files, or has too many choices."""
    min: float | None = None
    max: float | None = None


class Signature(Data):
    """The inputs and outputs of a node, in the order that saved workflows rely on."""

    inputs: tuple[NodeInput, ...] = ()
    outputs: tuple[str, ...] = ()
    """The type of each output."""
    output_names: tuple[str, ...] = ()


def signature_of(definition: Json) -> Signature:
    """Return the signature in a node's /object_info entry. The entry may hold anything that the pack put there."""
    groups = _table(definition.get("input"))
    inputs = (
        _input(name, spec, group == "required")
        for group in ("required", "optional")
        for name, spec in _table(groups.get(group)).items()
    )
    types, names = (tuple(map(_type, _list(definition.get(key)))) for key in ("output", "output_name"))
    return Signature(inputs=tuple(inputs), outputs=types, output_names=names)


def _input(name: str, spec: Any, required: bool) -> NodeInput:
    declared, options, *_ = [*(spec if isinstance(spec, list) else [spec]), None, None]
    kind, options = _type(declared), _table(options)
    choices = declared if isinstance(declared, list) else options.get("options")
    kept = isinstance(choices, list) and len(choices) <= _MOST_CHOICES and not any("upload" in key for key in options)
    low, high = (options[key] if type(options.get(key)) in (int, float) else None for key in ("min", "max"))
    return NodeInput(
        name=name,
        type=kind,
        required=required,
        widget=kind in _WIDGETS and not options.get("forceInput"),
        control=bool(options.get("control_after_generate", kind == "INT" and name in ("seed", "noise_seed"))),
        choices=tuple(map(str, choices)) if kept and choices else None,
        min=low if low is not None and abs(low) < 1e300 else None,
        max=high if high is not None and abs(high) < 1e300 else None,
    )


def _type(declared: Any) -> str:
    return "COMBO" if isinstance(declared, list) else str(declared)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
