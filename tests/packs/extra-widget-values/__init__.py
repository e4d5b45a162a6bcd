class Seeded:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "seed": ("INT", {"default": 0}), "mode": (["soft", "hard"],)}}

    def run(self, image, seed, mode):
        return (image,)


NODE_CLASS_MAPPINGS = {"Seeded": Seeded}
WEB_DIRECTORY = "web"
