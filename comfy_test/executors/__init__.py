"""Executors place processes and move files. They know nothing of levels."""
