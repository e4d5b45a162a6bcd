class Brighten:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        image += 0.5
        return (image,)


NODE_CLASS_MAPPINGS = {"Brighten": Brighten}
