"""The commands, each of which parses its flags, calls the host and prints the result."""
