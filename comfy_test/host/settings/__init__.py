"""The user's settings, and the data files that ship with comfy-test."""
