"""Starts and watches ComfyUI and the page that shows it. Start at `runtime.py`."""
