import folder_paths

SIZES = open(f"{folder_paths.base_path}/custom_nodes/folder-name-assumed/sizes.txt").read()


class Sizes:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Sizes": Sizes}
