"""A ComfyUI that the runner did not start, and that so has no probe: somebody's own, or the Desktop app's."""
