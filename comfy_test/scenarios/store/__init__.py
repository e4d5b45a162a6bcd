"""The files that scenario runs, sites and packs keep on disk."""
