import time


class Spins:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        while True:
            time.sleep(0.1)


NODE_CLASS_MAPPINGS = {"Spins": Spins}
