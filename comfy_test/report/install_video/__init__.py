"""Turns install.jsonl into a video of a terminal.

`log` reads the file, `storyboard` times its lines as screens, `paint` draws them, and `video` encodes them.
"""
