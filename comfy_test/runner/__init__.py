"""The program in the lane: installs the pack, boots ComfyUI and climbs the ladder of levels."""
