"""The level `pytest`. Its folder `inside` holds the code that runs on the pack's own Python."""
