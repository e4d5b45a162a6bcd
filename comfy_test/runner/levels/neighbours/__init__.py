"""What goes wrong only when a pack is installed beside another. Start at pairing.py."""
