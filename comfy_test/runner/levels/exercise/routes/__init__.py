"""The check of `exercise` that calls the routes which a pack adds to ComfyUI. Start at `check.py`."""
