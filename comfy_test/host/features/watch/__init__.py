"""The work of `docker run --watch`, which keeps one lane and runs the pack in it after each save."""
