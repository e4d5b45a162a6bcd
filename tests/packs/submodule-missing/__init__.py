from .vendor import engine


class Upscale:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (engine.upscale(image),)


NODE_CLASS_MAPPINGS = {"Upscale": Upscale}
