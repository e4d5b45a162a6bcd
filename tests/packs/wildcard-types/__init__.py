class AnyType(str):
    def __ne__(self, other):
        return False


ANY = AnyType("*")


class Anything:
    RETURN_TYPES = (ANY,)
    FUNCTION = "run"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": (ANY,)}}

    def run(self, **kwargs):
        return (kwargs["image"],)


NODE_CLASS_MAPPINGS = {"Anything": Anything}
