"""A second release, with faults for the levels `upgrade`, `registry` and `pytest`."""

from server import PromptServer

AMOUNT = ("FLOAT", {"default": 1.0, "min": 0.0, "max": 3.0, "step": 0.01})


def node(required, optional=None, outputs=("IMAGE",), run=lambda image, **_: (image,)):
    inputs = {"required": {"image": ("IMAGE",), **required}, "optional": optional or {}}
    return type(
        "Node",
        (),
        {
            "INPUT_TYPES": staticmethod(lambda: inputs),
            "RETURN_TYPES": outputs,
            "FUNCTION": "run",
            "CATEGORY": "image",
            "run": staticmethod(run),
        },
    )


def tone(image, brightness, gamma, contrast):
    if not gamma:
        raise ValueError("gamma must not be 0")
    return (image * brightness,)


def calculate(text):
    return eval(text)


NODE_CLASS_MAPPINGS = {
    "RelTone": node({"brightness": AMOUNT, "gamma": AMOUNT, "contrast": AMOUNT}, run=tone),
    "RelGrown": node({"amount": AMOUNT}, {"extra": AMOUNT}),
    "RelMigrated": node({}, {"high": AMOUNT, "low": AMOUNT}),
    "RelScripted": node({"first": AMOUNT, "second": AMOUNT}),
    "RelModes": node({"mode": (["soft"],)}),
    "RelStricter": node({"amount": ("FLOAT", {"default": 1.0, "min": 0.0, "max": 2.0})}),
    "RelSplit": node({}, run=lambda image: (image[0],)),
    "RelSuccessor": node({}),
}
WEB_DIRECTORY = "web"

if hasattr(PromptServer.instance, "node_replace_manager"):
    from comfy_api.latest import io

    mapping = [{"new_id": "image", "old_id": "image"}]
    PromptServer.instance.node_replace_manager.register(io.NodeReplace("RelSuccessor", "RelRenamed", None, mapping))
