"""The caches that stay on a Docker engine after a run. Each belongs to only one pack."""
