"""The command line, which only parses flags, calls the host and prints the results."""
