import os

PRESETS = os.path.join(os.path.dirname(__file__), "presets")


class Undescribed:
    RETURN_TYPES = ("STRING",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"preset": (os.listdir(PRESETS),)}}

    def run(self, preset):
        return (preset,)


NODE_CLASS_MAPPINGS = {"Undescribed": Undescribed}
