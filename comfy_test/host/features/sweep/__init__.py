"""Many packs in one go, on any site. Start at sweep.py."""
