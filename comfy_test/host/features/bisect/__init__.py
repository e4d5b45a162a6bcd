"""Finds the ComfyUI commit that broke a pack. Start at `bisection.py`."""
