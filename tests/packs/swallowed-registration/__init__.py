try:
    from .filters import NODE_CLASS_MAPPINGS
except Exception:
    NODE_CLASS_MAPPINGS = {}
