import torch

HISTORY = []


class Remembers:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        HISTORY.append(torch.ones(8, 1024, 1024))
        return (image,)


class Forgets:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image.clone(),)


class Stashes:
    """Keeps it where no variable of the pack's leads."""

    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        vars(torch).setdefault("stash", []).append(torch.ones(4, 1024, 1024))
        return (image,)


NODE_CLASS_MAPPINGS = {"Remembers": Remembers, "Forgets": Forgets, "Stashes": Stashes}
