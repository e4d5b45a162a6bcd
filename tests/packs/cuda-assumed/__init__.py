class OnGpu:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image.to("cuda"),)


NODE_CLASS_MAPPINGS = {"OnGpu": OnGpu}
