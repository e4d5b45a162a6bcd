"""The sweep, which tests many packs in one command with any launcher. Start reading at `run.py`."""
