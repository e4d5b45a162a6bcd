"""Runs a pod as processes of this machine."""
