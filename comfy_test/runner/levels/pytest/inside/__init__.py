"""The code that runs in pytest's process, on the pack's Python. It may import only pytest, ComfyUI and the probe."""
