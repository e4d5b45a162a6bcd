"""The level `custom`, with the child process that runs a pack's hook and the `ctx` that the hook gets."""
