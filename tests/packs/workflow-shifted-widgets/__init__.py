class Resize:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "mode": (["fit", "fill"],), "size": ("INT", {"default": 64})}}

    def run(self, image, mode, size):
        return (image,)


NODE_CLASS_MAPPINGS = {"Resize": Resize}
