"""Puts sample files into ComfyUI's input folder, for nodes that load a file."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from comfy_test.model.browser import MediaKind, StandIn
from comfy_test.runner.server.sidecar_client import SidecarClient

STEM = "comfy-test-sample"
_TIMED: dict[str, MediaKind] = {".mp4": "video", ".wav": "audio"}
REWRITABLE = (".png", ".txt", ".json")


class Samples:
    """The sample image, text, JSON, video and audio files in ComfyUI's input folder."""

    def __init__(self, comfyui: str) -> None:
        self._folder = Path(comfyui, "input")
        self._timed: dict[str, bytes] = {}

    @contextmanager
    def in_place(self, sidecar: SidecarClient | None, definitions: object) -> Iterator[None]:
        """Write the sample files for the duration of the block.

        A video or an audio file takes a second to generate, so it is written only if a definition mentions that kind.
        """
        words = json.dumps(definitions).lower()
        for suffix, kind in _TIMED.items():
            if sidecar and kind in words:
                self._timed[suffix] = sidecar.fetch("/stand-in", StandIn(kind=kind, suffix=suffix))
        self.write()
        try:
            yield
        finally:
            for file in self._folder.glob(f"**/{STEM}.*"):
                file.unlink(missing_ok=True)

    @property
    def paths(self) -> list[str]:
        """The samples' paths and names, in the forms that a user might type."""
        files = [self._folder / f"{STEM}{suffix}" for suffix in (*REWRITABLE, *self._timed)]
        return [*map(str, files), str(self._folder / STEM), *(file.name for file in files[:2])]

    def write(self, version: int = 0) -> None:
        """Write the samples, which restores any that a node deleted or overwrote. `version` varies the content."""
        (self._folder / STEM).mkdir(parents=True, exist_ok=True)
        picture = Image.merge("RGB", [Image.linear_gradient("L").rotate(90 * (n + version)) for n in range(3)])
        for folder in (self._folder, self._folder / STEM):
            picture.resize((64, 64)).save(folder / f"{STEM}.png")
            (folder / f"{STEM}.txt").write_text(f"{version + 1}\n{'two ' * (version + 1)}words\n", "ascii")
        (self._folder / f"{STEM}.json").write_text(json.dumps({"version": "x" * (version + 1)}), "ascii")
        for suffix, content in self._timed.items():
            if not (file := self._folder / f"{STEM}{suffix}").exists():
                file.write_bytes(content)
