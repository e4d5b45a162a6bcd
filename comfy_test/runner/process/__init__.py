"""The runner's child processes, its events and its waits."""
