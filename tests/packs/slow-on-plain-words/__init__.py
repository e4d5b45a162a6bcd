"""Nodes that raise on other writing systems, and take longer than a variation may on several plain words."""

import time

NODE_CLASS_MAPPINGS = {}


def node(name, seconds):
    def run(text):
        words = text.encode("ascii").split()
        time.sleep(seconds if len(words) > 1 else 0)
        return (len(words),)

    members = {"RETURN_TYPES": ("INT",), "FUNCTION": "run", "run": staticmethod(run)}
    members["INPUT_TYPES"] = classmethod(lambda _: {"required": {"text": ("STRING", {"default": "fox"})}})
    NODE_CLASS_MAPPINGS[name] = type(name, (), members)


node("SlowOnWords", 3)
node("NeverEndsOnWords", 3600)
