"""The sidecar, which runs beside a lane, drives ComfyUI's real frontend in Chromium and records it."""

from pathlib import Path

PAGE_FILES = Path(__file__).parent / "page"
WORKFLOW_SCRIPTS = ("frontend.js", "secrets.js", "queueing.js", "replacements.js", "loading.js")
"""The page scripts that load and queue a workflow, in the order in which a page must get them."""
EDITING_SCRIPTS = ("canvas.js", "renderers.js", "edits.js", "editing.js", "running.js", "core.js")
"""The page scripts that use nodes and ComfyUI's own features as a user does. They come after those above."""
CHROMIUM_FLAGS = (
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    # With no GPU, drawing the page through an emulated one costs several times as much. WebGL still works.
    "--disable-gpu",
)
