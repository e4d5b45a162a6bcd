"""Runs a pod as a Job. Start at executor.py."""
