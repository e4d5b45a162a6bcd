"""The program beside the lane: drives the real frontend in Chromium and records it."""
