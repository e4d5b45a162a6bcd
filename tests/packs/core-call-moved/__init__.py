import comfy.utils


class CallsCore:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (comfy.utils.long_gone(image),)


NODE_CLASS_MAPPINGS = {"CallsCore": CallsCore}
