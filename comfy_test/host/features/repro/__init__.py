"""`comfy-test repro`, which runs the workflow of a user's bug report in an environment like that user's."""
