"""Nodes that make NaN of a small image, and take longer than a variation may on a large one."""

import time

NODE_CLASS_MAPPINGS = {}


def node(name, seconds, factor_when_large):
    def run(image, on):
        if not on:
            return (image.clone(),)
        if image.shape[1] < 512:
            return (image * float("nan"),)
        time.sleep(seconds)
        return (image * factor_when_large,)

    members = {"RETURN_TYPES": ("IMAGE",), "FUNCTION": "run", "run": staticmethod(run)}
    members["INPUT_TYPES"] = classmethod(lambda _: {"required": {"image": ("IMAGE",), "on": ("BOOLEAN",)}})
    NODE_CLASS_MAPPINGS[name] = type(name, (), members)


node("AlwaysNan", 3, float("nan"))
node("NanOnlyWhenSmall", 3, 1)
node("NeverEndsWhenLarge", 3600, 1)
