"""The GPU, as the lane sees it. kernel.py and vram.py also run alone, as scripts, on any Python with torch."""
