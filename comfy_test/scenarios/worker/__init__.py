"""The process that loads a pack: pytest, its plugin, the browser and the pack's hooks."""
