"""Finds or builds the images of a lane."""
