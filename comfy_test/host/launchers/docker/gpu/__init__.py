"""GPUs, as the host sees them: whether the engine can attach one, and whose turn it is."""
