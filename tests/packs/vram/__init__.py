"""Nodes that use VRAM well, keep it, and ask for too much. They need a GPU, or tests/e2e/stand_in_gpu."""

import time

import comfy.model_management
import comfy.model_patcher
import torch

KEPT = []


def take(gib):
    size = int(gib * 2**30)
    return (
        torch.cuda.Block(size) if hasattr(torch.cuda, "Block") else torch.ones(size, dtype=torch.uint8, device="cuda")
    )


class Borrows:
    RETURN_TYPES, FUNCTION, CATEGORY, OUTPUT_NODE = ("FLOAT",), "run", "tests", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"gib": ("FLOAT", {"default": 1, "max": 10000})}}

    def run(self, gib):
        block = take(gib)
        time.sleep(0.5)
        del block
        return (gib / 2,)


class Keeps(Borrows):
    def run(self, gib):
        KEPT.append(take(gib))
        return (gib,)


class Loads(Borrows):
    def run(self, gib):
        device = comfy.model_management.get_torch_device()
        self.patcher = comfy.model_patcher.ModelPatcher(torch.nn.Identity(), device, torch.device("cpu"))
        comfy.model_management.load_models_gpu([self.patcher])
        return (gib,)


NODE_CLASS_MAPPINGS = {"Borrows": Borrows, "Keeps": Keeps, "Loads": Loads}
