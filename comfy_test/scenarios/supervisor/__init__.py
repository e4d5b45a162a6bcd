"""Drives a scenario run from the host: starts workers, and records each attempt."""
