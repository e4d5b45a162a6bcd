"""The code that stores a run's outputs in the pack as goldens."""
