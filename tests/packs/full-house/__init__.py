import os


class Variable:
    RETURN_TYPES = ()
    FUNCTION = "run"
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"name": ("STRING",)}}

    def run(self, name):
        if name == "RAISE":
            raise ValueError("asked to raise")
        print(f"{name} is {os.environ.get(name)}")
        return {"ui": {"text": [str(os.environ.get(name))]}}


class Unused(Variable):
    pass


NODE_CLASS_MAPPINGS = {"HouseVariable": Variable, "HouseUnused": Unused}
WEB_DIRECTORY = "web"
