import cv2


class Sharpen:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (cv2.sharpen(image),)


NODE_CLASS_MAPPINGS = {"Sharpen": Sharpen}
