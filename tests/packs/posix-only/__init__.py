import fcntl


class Locked:
    RETURN_TYPES = ("INT",)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        return (fcntl.LOCK_EX,)


NODE_CLASS_MAPPINGS = {"Locked": Locked}
