class Raises:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        raise ValueError("the radius must be odd")


NODE_CLASS_MAPPINGS = {"Raises": Raises}
