"""The level `install`, which installs the pack as its users do."""
