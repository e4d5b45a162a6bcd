class Shows:
    RETURN_TYPES = ()
    OUTPUT_NODE = True
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    @classmethod
    def IS_CHANGED(cls, **kwargs):
        return float("nan")

    def run(self, image):
        return {"ui": {"text": [f"{image.shape[2]} wide"]}}


NODE_CLASS_MAPPINGS = {"Shows": Shows}
