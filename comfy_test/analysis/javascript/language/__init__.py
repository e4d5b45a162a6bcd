"""Parses a script, and works out its scopes and the values of its expressions."""
