"""The launcher that runs lanes on a Docker engine, with their caches and GPUs."""
