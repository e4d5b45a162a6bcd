"""Checks and measures the lane's GPU. kernel.py and vram.py also run alone as scripts, on any Python with torch."""
