import random

import numpy
import tincture
import torch


class Draws:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"seed": ("INT", {"default": 0})}}

    def run(self, seed):
        text = f"{random.random()} {numpy.random.random()} {hash('text')}"
        return {"ui": {"text": [text]}, "result": (tincture.mix(torch.rand(1, 16, 16, 3)),)}


NODE_CLASS_MAPPINGS = {"Draws": Draws}
