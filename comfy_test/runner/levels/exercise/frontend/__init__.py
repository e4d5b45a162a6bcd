"""The checks of `exercise` that run in the browser, for a pack that has scripts. Start at `checks.py`."""
