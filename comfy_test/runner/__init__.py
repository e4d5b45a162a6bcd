"""The runner, which works inside a lane: it installs the pack, boots ComfyUI and runs the levels."""
