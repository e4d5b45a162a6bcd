import random

import torch

TABLES = {}
SCRAPS = []


class Caches:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        if "table" not in TABLES:
            TABLES["table"] = torch.ones(16, 1024, 1024)
        return (image * TABLES["table"][0, 0, 0],)


class Churns:
    """Leaves the heap full of holes, and garbage that only the cycle collector frees."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        blocks = [torch.ones(random.randrange(1000, 20_000)) for _ in range(3000)]
        blocks.append(blocks)
        SCRAPS[:] = [torch.ones(200) for _ in blocks[::10]]
        return (image,)


NODE_CLASS_MAPPINGS = {"Caches": Caches, "Churns": Churns}
