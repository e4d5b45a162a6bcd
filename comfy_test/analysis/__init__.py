"""Static rules that check a pack's source. No code here runs the pack."""
