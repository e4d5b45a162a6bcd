"""The models for a lane: those in the user's folders, and those that a pack declares."""
