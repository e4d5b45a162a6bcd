# 🎨 画像をそのまま返す
class Emoji:
    RETURN_TYPES = ("IMAGE",)
    CATEGORY = "🎨 画像"
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Emoji": Emoji}
NODE_DISPLAY_NAME_MAPPINGS = {"Emoji": "そのまま ✨"}
