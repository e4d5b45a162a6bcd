"""Tells the plugin `stand_in_models` which model files to make up and how to cap a run, and reads what it capped."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from comfy_test.runner.plugins import plugin
from comfy_test.runner.plugins.stand_in_models.offer import OFFER, RECORD
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.workflows.stand_ins.recipes import Recipe

FOLDERS = (
    "checkpoints",
    "diffusion_models",
    "text_encoders",
    "vae",
    "loras",
    "controlnet",
    "clip_vision",
    "upscale_models",
)
"""The folders of models/ whose files can have a stand-in."""


@dataclass(frozen=True)
class Caps:
    """The limits of a run on stand-in models."""

    steps: int = 2
    side: int = 256
    """A longer side is divided by `divisor`."""
    divisor: int = 8
    frames: int | None = None
    """The most frames of a video. It is None for pictures, where an input named `length` means something else."""

    def larger(self) -> list[Caps]:
        """Return the ever larger caps that a control tries. The last leaves a picture of a usual size as it is."""
        if self.frames:
            return [replace(self, side=512, divisor=2, frames=17)]
        return [replace(self, side=768, divisor=2), replace(self, side=1536, divisor=2)]


@dataclass(frozen=True)
class Offer:
    """The absent model files that ComfyUI lists and loads as stand-ins for one prompt, and that prompt's caps."""

    files: Mapping[str, Mapping[str, Recipe]] = field(default_factory=dict)
    """The recipe of each file, by its folder and then by its name."""
    caps: Caps | None = None

    def wider(self, steps: int) -> Offer:
        """Return the offer with wider models and more steps, for a control."""
        files = {folder: {name: each.wider() for name, each in own.items()} for folder, own in self.files.items()}
        return Offer(files, self.caps and replace(self.caps, steps=steps))


@dataclass
class Capped:
    """The steps and sizes that were lowered in a run, in words. They are filled in when `offered` ends."""

    steps: list[str] = field(default_factory=list)
    size: list[str] = field(default_factory=list)


@contextmanager
def offered(runtime: Runtime, offer: Offer | None) -> Iterator[Capped]:
    """Within the block, make ComfyUI list the offer's absent model files, and load each as a stand-in model.

    The plugin that does this is loaded when it is first needed.
    """
    capped = Capped()
    if not (offer and offer.files):
        yield capped
        return
    [folder] = runtime.add_plugins(plugin("stand_in_models"))
    part = Path(folder, f"{OFFER}.part")  # ComfyUI may read the offer at any moment.
    part.write_text(json.dumps(asdict(offer)), "utf-8")
    (folder / RECORD).write_bytes(b"")
    part.replace(folder / OFFER)
    try:
        yield capped
    finally:
        (folder / OFFER).unlink()
        for kind, text in map(json.loads, dict.fromkeys((folder / RECORD).read_text("utf-8").splitlines())):
            (capped.steps if kind == "steps" else capped.size).append(text)
