"""The pack of the self-check. comfy_test/host/launchers/self_check.py says what each workflow must show."""

from typing import Any

import torch


class Color:
    RETURN_TYPES, FUNCTION, CATEGORY = ("IMAGE",), "run", "self-check"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"green": ("INT", {"default": 0, "min": 0, "max": 255})}}

    def run(self, green: int) -> tuple[torch.Tensor]:
        return (torch.tensor([1.0, green / 255, 0.0]).repeat(1, 256, 256, 1),)


class Shows:
    """Its script throws when the frontend hands it this node's result."""

    RETURN_TYPES, FUNCTION, CATEGORY, OUTPUT_NODE = (), "run", "self-check", True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {}}

    def run(self) -> dict[str, Any]:
        return {"ui": {"text": ["shown"]}}


class Unloadable(Shows):
    """Its script throws when the frontend loads it."""


class Raises(Shows):
    def run(self) -> dict[str, Any]:
        return {"ui": {"text": [str(1 // 0)]}}


NODE_CLASS_MAPPINGS = {f"SelfCheck{node.__name__}": node for node in (Color, Shows, Unloadable, Raises)}
WEB_DIRECTORY = "web"
