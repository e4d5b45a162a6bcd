"""Tests a ComfyUI that the runner did not start and that therefore has no probe: the user's own, or Comfy Desktop."""
