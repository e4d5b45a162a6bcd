"""Typed, serialisable data that the host, the runner and the sidecar share."""
