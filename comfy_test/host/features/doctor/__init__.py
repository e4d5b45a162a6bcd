"""The checks of whether this machine can run lanes, each with a fix for a failure."""
