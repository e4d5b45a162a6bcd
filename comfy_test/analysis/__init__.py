"""Static rules over a pack's source. Nothing here runs the pack."""
