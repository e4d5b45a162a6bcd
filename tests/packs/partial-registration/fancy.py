import skimage


class Fancy:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (skimage.blur(image),)


NODE_CLASS_MAPPINGS = {"Fancy": Fancy}
