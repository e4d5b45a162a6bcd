"""The commands. Each parses its flags, calls the host and prints the result."""
