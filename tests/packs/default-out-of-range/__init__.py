class Negative:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "seed": ("INT", {"default": -1, "min": 0})}}

    def run(self, image, seed):
        return (image,)


NODE_CLASS_MAPPINGS = {"Negative": Negative}
