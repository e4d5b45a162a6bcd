"""Models for a lane: the folders that the user has, and those that a pack declares."""
