import torch


class Grain:
    """Takes a seed, and draws from the global generator."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "seed": ("INT", {"default": 0})}}

    def run(self, image, seed):
        return (image * torch.rand(image.shape),)


class Dims:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image / 2,)


NODE_CLASS_MAPPINGS = {"Grain": Grain, "Dims": Dims}
