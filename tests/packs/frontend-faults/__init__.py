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


class KnowsItsGraph(Marker):
    INPUT_TYPES = classmethod(lambda cls: {"required": {"graph_id": ("STRING", {})}})

    def run(self, graph_id):
        return {}


NAMES = ("ThrowsOnLoad", "ThrowsOnResult", "SwapsWorkflow")
NODE_CLASS_MAPPINGS = {name: type(name, (Marker,), {}) for name in NAMES} | {"KnowsItsGraph": KnowsItsGraph}
WEB_DIRECTORY = "web"
