"""The probe: loaded into the ComfyUI process, where it observes and changes nothing that a pack can see.

It runs on the pack's Python, so it uses the standard library alone, and only relative imports: launch.py loads it
under a name of its own. runner/observations.py describes what it writes.
"""
