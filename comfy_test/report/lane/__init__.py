"""Builds the HTML report of one lane from its events."""
