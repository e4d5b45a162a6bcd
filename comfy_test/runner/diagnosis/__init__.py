"""Explains an exception by its likely cause, such as an undeclared dependency."""
