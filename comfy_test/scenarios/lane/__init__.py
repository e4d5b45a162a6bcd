"""Runs scenarios in a lane that comfy-test starts, with the workers in the lane's sidecar."""
