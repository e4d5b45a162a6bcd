"""Node packs of comfy-test's own, which change ComfyUI from inside. The runner copies one into custom_nodes to use it.

A plugin runs on the pack's Python, so it uses only ComfyUI's packages and relative imports.
"""

from pathlib import Path

from comfy_test.runner.probe.channel import PLUGIN_PREFIX


def plugin(name: str) -> dict[str, Path]:
    """Return the entry of `ServerOptions.plugins` for one of the folders here."""
    return {PLUGIN_PREFIX + name: Path(__file__).with_name(name)}
