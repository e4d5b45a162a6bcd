"""What outlives a run on a Docker engine, for one pack alone."""
