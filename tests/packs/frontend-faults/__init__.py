class Marker:
    """The scripts tell its subclasses apart by their ids."""

    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def run(self):
        return {"ui": {"text": ["done"]}}


NAMES = ("ThrowsOnLoad", "ThrowsOnResult", "SwapsWorkflow")
NODE_CLASS_MAPPINGS = {name: type(name, (Marker,), {}) for name in NAMES}
WEB_DIRECTORY = "web"
