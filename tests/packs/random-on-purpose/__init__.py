import os
import time
import uuid

import folder_paths
import torch


class Dice:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    @classmethod
    def IS_CHANGED(cls, **kwargs):
        return float("nan")

    def run(self, image):
        return (image * torch.rand(image.shape),)


class Clock:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    @classmethod
    def IS_CHANGED(cls, **kwargs):
        return time.time()

    def run(self, image):
        return (image * (time.time() % 1),)


class Seeded:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "seed": ("INT", {"default": 0})}}

    def run(self, image, seed):
        return (image * torch.rand(image.shape, generator=torch.Generator().manual_seed(seed)),)


class Files:
    """The name of a saved file, and an object's address, are new each time."""

    RETURN_TYPES = ("STRING",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        path = os.path.join(folder_paths.get_output_directory(), f"{uuid.uuid4().hex}.txt")
        with open(path, "w", encoding="utf-8") as file:
            file.write(str(image.shape))
        return (f"Saved {object()} to {path}",)


NODE_CLASS_MAPPINGS = {"Dice": Dice, "Clock": Clock, "Seeded": Seeded, "Files": Files}
