"""The level `neighbours`, which finds what fails only when a pack is installed beside another. Start at pairing.py."""
