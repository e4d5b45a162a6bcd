class Borrows:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def __init__(self):
        raise ImportError("Install ComfyUI-Lender to use this node.")

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Borrows": Borrows}
