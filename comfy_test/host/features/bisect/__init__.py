"""The search for the ComfyUI commit that broke a pack. Start reading at `bisection.py`."""
