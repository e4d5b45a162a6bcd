"""Runs a lane as containers on a Docker engine."""
