"""Measurements of speed and memory. `scripts/benchmark --help` lists them."""
