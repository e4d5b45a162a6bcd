"""The level `upgrade`, which checks that workflows saved with an earlier release still work."""
