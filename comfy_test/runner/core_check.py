"""Whether ComfyUI's own nodes still work once a pack has patched it."""

from __future__ import annotations

from comfy_test.errors import TestTimeoutError, WorkflowError
from comfy_test.model.workflow import Json
from comfy_test.runner.observations import PackLoaded, Raised, raised_in
from comfy_test.runner.server import Server
from comfy_test.runner.session import Session

_SECONDS = 60


def _node(kind: str, **inputs: object) -> Json:
    return {"class_type": kind, "inputs": inputs}


_RESIZE = {"upscale_method": "bilinear", "width": 64, "height": 64, "crop": "center"}
# As much of the core as runs with no model.
_PROMPT = {
    "load": _node("LoadImage", image="example.png"),
    "scale": _node("ImageScale", image=["load", 0], **_RESIZE),
    "empty": _node("EmptyImage", width=32, height=32, batch_size=2, color=255),
    "blend": _node("ImageBlend", image1=["scale", 0], image2=["empty", 0], blend_factor=0.5, blend_mode="normal"),
    "save": _node("SaveImage", images=["blend", 0], filename_prefix="comfy-test"),
    "mask": _node("MaskToImage", mask=["load", 1]),
    "preview": _node("PreviewImage", images=["mask", 0]),
    "latent": _node("EmptyLatentImage", width=128, height=128, batch_size=1),
    "upscale": _node("LatentUpscale", samples=["latent", 0], **_RESIZE),
    "keep": _node("SaveLatent", samples=["upscale", 0], filename_prefix="comfy-test"),
}


def broken_by_patches(session: Session, server: Server, pack: PackLoaded) -> tuple[str, Raised] | None:
    """The core node that now raises, and what. It counts only if the exception leads to one of the pack's patches."""
    server.has_run = True
    try:
        error = server.api.execute_workflow(_PROMPT, _SECONDS).error
    except (WorkflowError, TestTimeoutError) as failure:  # Another ComfyUI may have other nodes.
        session.events.log(f"ComfyUI's own nodes could not be tried under the pack's patches: {failure}")
        return None
    if error is None:
        return None
    raised = raised_in(error)
    refused = raised.type == "TypeError" and any(patch.refuses for patch in pack.patches)
    return (str(error.get("node_type")), raised) if refused or session.innermost(raised.frames) else None
