class Placeholder:
    RETURN_TYPES, FUNCTION, CATEGORY = ("IMAGE",), "run", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self, layer):
        raise NotImplementedError("Start this workflow from the paint program.")


NODE_CLASS_MAPPINGS = {"Placeholder": Placeholder}
