class Unbuildable:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def __init__(self):
        raise ValueError("no licence key")

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Unbuildable": Unbuildable}
