"""The host's half of golden outputs: what a lane is to compare, and storing new ones in the pack."""
