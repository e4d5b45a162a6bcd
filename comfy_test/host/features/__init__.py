"""The commands that are built on a run, such as bisect, diff, publish, replay, sweep and watch."""
