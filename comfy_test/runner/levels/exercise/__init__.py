"""The level `exercise`, which runs nodes in graphs that are generated from their definitions. Start at level.py."""
