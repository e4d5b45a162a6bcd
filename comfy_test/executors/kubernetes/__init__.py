"""Runs a lane as a Kubernetes Job. Start reading at executor.py."""
