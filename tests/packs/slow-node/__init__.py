import time

from comfy.utils import ProgressBar


class Slow:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        progress = ProgressBar(20)
        for step in range(20):
            print(f"step {step}")
            time.sleep(0.2)
            progress.update(1)
        return (image,)


NODE_CLASS_MAPPINGS = {"Slow": Slow}
