"""Prepares, runs and judges a pack's workflows. `outcomes.py` decides whether a workflow passed."""
