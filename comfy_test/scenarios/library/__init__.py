"""Putting the user's data back. It runs in a worker, beside the pack's hooks."""
