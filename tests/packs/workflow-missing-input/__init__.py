class Tint:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "strength": ("FLOAT", {"default": 1.0})}}

    def run(self, image, strength):
        return (image,)


NODE_CLASS_MAPPINGS = {"Tint": Tint}
