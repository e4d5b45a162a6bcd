class Redefines:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "text": ("STRING", {"multiline": True})}}

    def run(self, image, text):
        return (image,)


NODE_CLASS_MAPPINGS = {"Redefines": Redefines}
WEB_DIRECTORY = "web"
