"""A sweep's world. Its packs all meet one ComfyUI, though `latest` moves while it runs or waits to be resumed."""

from __future__ import annotations

import threading
from dataclasses import replace
from pathlib import Path

from comfy_test.host.git import Git
from comfy_test.host.images.choose import comfyui_for
from comfy_test.host.images.comfyui import ComfyUI, UnreachableError
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.request import Request
from comfy_test.host.sweep.ledger import Ledger, Pinned
from comfy_test.host.world import World


class Pins:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._found: dict[str, ComfyUI | None] = {}
        self._looking = threading.Lock()

    def pinned(self, wanted: Wanted, git: Git, journal: Journal) -> Wanted:
        ref = wanted.comfyui_version
        with self._looking:
            if ref not in self._found:
                self._found[ref] = self._find(wanted, git, journal)
        return replace(wanted, comfyui=self._found[ref])

    def _find(self, wanted: Wanted, git: Git, journal: Journal) -> ComfyUI | None:
        ref, known = wanted.comfyui_version, self._ledger.commits
        try:
            found = comfyui_for(replace(wanted, comfyui_version=known.get(ref, ref)), git, journal)
        except UnreachableError:
            if ref in known:
                raise
            return None  # The site says what it does about that.
        if found.commit and ref not in known:
            self._ledger.add(Pinned(ref=ref, commit=found.commit))
        return found


class SweepWorld(World):
    def __init__(self, request: Request, scratch: Path, pins: Pins) -> None:
        super().__init__(request, scratch)
        self._pins = pins

    def wanted(self, wanted: Wanted, journal: Journal) -> Wanted:
        return self._pins.pinned(wanted, self.git, journal)
