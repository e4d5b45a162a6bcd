"""Programs that run in the pod. They travel as the text of a command, so that any lane image serves."""
