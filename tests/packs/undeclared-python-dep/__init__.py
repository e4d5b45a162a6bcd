import cv2


class Blur:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (cv2.blur(image),)


NODE_CLASS_MAPPINGS = {"Blur": Blur}
