"""Three small nodes that need no model."""

import torch
import webcolors
from comfy.utils import ProgressBar


def rgb(name):
    return torch.tensor(webcolors.name_to_rgb(name)) / 255


class Gradient:
    CATEGORY = "swatches"
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "paint"

    @classmethod
    def INPUT_TYPES(cls):
        names = sorted(webcolors.names())
        return {
            "required": {
                "left": (names, {"default": "navy"}),
                "right": (names, {"default": "gold"}),
                "size": ("INT", {"default": 256, "min": 8, "max": 2048}),
            }
        }

    def paint(self, left, right, size):
        row = torch.lerp(rgb(left), rgb(right), torch.linspace(0, 1, size)[:, None])
        return (row.expand(1, size, size, 3).clone(),)


class Swirl:
    CATEGORY = "swatches"
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "swirl"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "steps": ("INT", {"default": 20, "min": 1, "max": 1000})}}

    def swirl(self, image, steps):
        batch, height, width, _ = image.shape
        y, x = torch.meshgrid(torch.linspace(-1, 1, height), torch.linspace(-1, 1, width), indexing="ij")
        turn = 0.25 * (1 - torch.hypot(x, y)).clamp(min=0)
        grid = torch.stack((x * turn.cos() - y * turn.sin(), x * turn.sin() + y * turn.cos()), dim=-1)
        pixels, progress = image.movedim(-1, 1), ProgressBar(steps)
        for _ in range(steps):
            pixels = torch.nn.functional.grid_sample(pixels, grid.expand(batch, -1, -1, -1), align_corners=True)
            progress.update(1)
        return (pixels.movedim(1, -1),)


class Posterize:
    CATEGORY = "swatches"
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "posterize"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "levels": ("INT", {"default": 4, "min": 2, "max": 64})}}

    def posterize(self, image, levels):
        return ((image * (levels - 1)).round() / (levels - 1),)


NODE_CLASS_MAPPINGS = {"SwatchesGradient": Gradient, "SwatchesSwirl": Swirl, "SwatchesPosterize": Posterize}
NODE_DISPLAY_NAME_MAPPINGS = {node: cls.__name__ for node, cls in NODE_CLASS_MAPPINGS.items()}
