"""Programs that run in the pod. They are sent as the text of a command, so they work with any lane image."""
