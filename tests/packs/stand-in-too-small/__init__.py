class RightOf:
    RETURN_TYPES, FUNCTION, CATEGORY = ("IMAGE",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "x": ("INT", {"max": 8192})}}

    def run(self, image, x):
        return (image[:, :, x:],)


NODE_CLASS_MAPPINGS = {"RightOf": RightOf}
