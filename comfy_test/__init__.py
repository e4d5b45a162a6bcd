"""Tests a ComfyUI custom-node pack on a clean ComfyUI."""
