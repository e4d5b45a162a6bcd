"""Lanes on a Kubernetes cluster. Start at site.py."""
