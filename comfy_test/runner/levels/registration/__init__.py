"""The level `registration`, which boots ComfyUI and checks what the pack registers."""
