"""Builds the pages, summaries and videos that people read, from results and events. It starts no process."""
