class Normalise:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image / image.norm(),)


NODE_CLASS_MAPPINGS = {"Normalise": Normalise}
