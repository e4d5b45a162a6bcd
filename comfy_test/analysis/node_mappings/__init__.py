"""The ids of the nodes that a pack registers, worked out from its source without running it."""
