from .Presets import SIZES  # noqa: F401

NODE_CLASS_MAPPINGS = {}
