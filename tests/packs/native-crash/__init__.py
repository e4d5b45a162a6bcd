import ctypes


class Crashes:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (ctypes.string_at(0),)


NODE_CLASS_MAPPINGS = {"Crashes": Crashes}
