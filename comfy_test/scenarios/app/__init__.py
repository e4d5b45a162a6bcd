"""The web app of `comfy-test serve`. Start at `server.py`; `views/` has a file for each page."""
