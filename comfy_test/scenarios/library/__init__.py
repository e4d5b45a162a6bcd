"""Backs up and restores the user's data that scenarios change. This runs in a worker, with the pack's hooks."""
