"""The commands under `comfy-test docker`."""
