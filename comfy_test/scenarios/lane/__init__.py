"""A run in a lane that the tool starts, with its workers in the sidecar."""
