"""The level `upgrade`, which guards the workflows that users saved with an earlier release."""
