import torch


class Hoards:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        hoard = []
        while True:
            hoard.append(torch.ones(2**26))


NODE_CLASS_MAPPINGS = {"Hoards": Hoards}
