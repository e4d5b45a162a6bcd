"""The host's handling of GPUs: whether the engine can attach one, and which lane may use it."""
