"""The host's access to git, HTTP, files, signals and short-lived containers."""
