PRESETS = [0.5, 0.5]


class UsesUp:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image * PRESETS.pop(),)


NODE_CLASS_MAPPINGS = {"UsesUp": UsesUp}
