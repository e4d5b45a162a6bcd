"""What the Python rules know of a pack: its names, imports and calls, read from the syntax trees."""
