class RedMask:
    RETURN_TYPES = ("MASK",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image[..., :1],)


NODE_CLASS_MAPPINGS = {"RedMask": RedMask}
