"""Lanes on this machine itself, with no engine."""
