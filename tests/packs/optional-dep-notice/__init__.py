try:
    import numba
except ImportError as error:
    numba = None
    print(f"Error importing numba ({error}); using the slower path.")


class Fallback:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (image,)


NODE_CLASS_MAPPINGS = {"Fallback": Fallback}
