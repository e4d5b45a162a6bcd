"""The child process that runs a pack's custom hook, and the `ctx` that the hook gets."""
