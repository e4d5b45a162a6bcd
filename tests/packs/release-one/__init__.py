"""The first release of the pack whose second is release-two."""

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


NODE_CLASS_MAPPINGS = {
    "RelTone": node({"brightness": AMOUNT, "contrast": AMOUNT}),
    "RelGrown": node({"amount": AMOUNT}),
    "RelMigrated": node({"low": AMOUNT, "high": AMOUNT}),
    "RelScripted": node({"first": AMOUNT, "second": AMOUNT}),
    "RelModes": node({"mode": (["soft", "hard"],)}),
    "RelStricter": node({"amount": AMOUNT}),
    "RelSplit": node({}, outputs=("IMAGE", "MASK"), run=lambda image: (image, image[..., 0])),
    "RelDropped": node({}),
    "RelRenamed": node({}),
}
