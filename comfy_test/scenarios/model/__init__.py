"""Typed data: a pack, a stored run, and what the supervisor and its worker say to each other."""
