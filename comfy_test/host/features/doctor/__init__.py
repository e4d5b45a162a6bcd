"""Whether this machine can run lanes, and what to do where it cannot."""
