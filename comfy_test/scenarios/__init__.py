"""Scenario packs: pytest tests that click through an extension. `control.py` is the way in."""
