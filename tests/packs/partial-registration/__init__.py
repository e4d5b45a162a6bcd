import importlib

NODE_CLASS_MAPPINGS = {}
for name in ("plain", "fancy"):
    try:
        NODE_CLASS_MAPPINGS.update(importlib.import_module(f".{name}", __name__).NODE_CLASS_MAPPINGS)
    except Exception as error:
        print(f"could not load {name}: {error}")
