"""A pack of 100 nodes that do next to nothing, with inputs as ordinary nodes have them."""

from typing import Any

_AMOUNT = ("FLOAT", {"default": 0.5, "min": 0.0, "max": 1.0})
_MODE = (["add", "multiply", "screen"],)
_KINDS: list[dict[str, Any]] = [
    {"value": ("IMAGE",), "amount": _AMOUNT, "mode": _MODE},
    {"value": ("MASK",), "amount": _AMOUNT, "invert": ("BOOLEAN",)},
    {"value": ("INT", {"default": 1, "min": 0, "max": 100}), "mode": _MODE},
    {"value": ("STRING", {"default": "text"}), "invert": ("BOOLEAN",)},
]


def _node(inputs: dict[str, Any]) -> type:
    members = {
        "INPUT_TYPES": classmethod(lambda _: {"required": inputs}),
        "RETURN_TYPES": (inputs["value"][0],),
        "FUNCTION": "run",
        "run": lambda _, value, **__: (value * 1,),
    }
    return type("Light", (), members)


NODE_CLASS_MAPPINGS = {f"Light{number}": _node(_KINDS[number % len(_KINDS)]) for number in range(100)}
