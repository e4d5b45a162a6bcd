"""The level `shrink`, which finds the smallest part of a failed workflow that still fails."""
