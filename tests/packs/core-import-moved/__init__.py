from comfy.utils import long_gone  # noqa: F401

NODE_CLASS_MAPPINGS = {}
