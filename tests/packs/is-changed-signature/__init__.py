class Uncached:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    @classmethod
    def IS_CHANGED(cls):
        return 1

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Uncached": Uncached}
