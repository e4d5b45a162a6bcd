"""The launcher that runs lanes directly on this machine, with no engine."""
