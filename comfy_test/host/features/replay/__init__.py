"""Runs that were stored: opening them, and running them again."""
