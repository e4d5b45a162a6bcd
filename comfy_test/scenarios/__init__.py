"""Runs scenario packs, which are pytest tests that drive an extension's UI. Start reading at `control.py`."""
