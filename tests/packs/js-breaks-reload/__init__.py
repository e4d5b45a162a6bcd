class Reordered:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "left": ("INT", {"default": 1}), "right": ("INT", {"default": 2})}}

    def run(self, image, left, right):
        return (image,)


NODE_CLASS_MAPPINGS = {"Reordered": Reordered}
WEB_DIRECTORY = "web"
