"""The probe, which is loaded into the ComfyUI process and observes it without changing what a pack can see.

It runs on the pack's Python, so it uses only the standard library. It uses only relative imports, because launch.py
loads it under another name. runner/observations.py describes what it writes.
"""
