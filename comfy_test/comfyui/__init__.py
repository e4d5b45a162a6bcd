"""ComfyUI's HTTP and WebSocket API, and its workflow files."""
