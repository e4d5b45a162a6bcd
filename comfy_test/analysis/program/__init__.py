"""Indexes a pack's names, imports and calls from its syntax trees, for the Python rules to query."""
