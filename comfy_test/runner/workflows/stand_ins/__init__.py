"""Runs a workflow whose models, packs or input files are absent, and finds out whether a failure is due to that."""
