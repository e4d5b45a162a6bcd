"""The launcher that runs lanes on a Kubernetes cluster. Start reading at `launcher.py`."""
