"""A sweep's world. Its packs all meet the same versions, though `latest` moves while it runs or waits to be resumed."""

from __future__ import annotations

import io
import threading
from dataclasses import replace
from pathlib import Path

from comfy_test.errors import TestError
from comfy_test.host.git import Git
from comfy_test.host.images.choose import comfyui_for
from comfy_test.host.images.comfyui import LATEST, ComfyUI, UnreachableError
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.request import Request
from comfy_test.host.sweep.ledger import Ledger, Pinned
from comfy_test.host.variants import variants_of
from comfy_test.host.world import World

_FRONTEND = "the frontend"
"""The ledger's names for torch and the frontend have spaces, so that no ref of ComfyUI's is mistaken for them."""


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
            wanted = self._exact(wanted, journal)
        return replace(wanted, comfyui=self._found[ref])

    def _exact(self, wanted: Wanted, journal: Journal) -> Wanted:
        """With the newest torch and frontend as they were when the sweep first needed them."""
        known, torch = self._ledger.commits, _torch_of(wanted)
        if wanted.torch_version == LATEST and not wanted.lane.portable:
            if torch not in known:
                self._ledger.add(Pinned(ref=torch, commit=resolved(wanted, journal).torch_version))
            wanted = replace(wanted, torch=known[torch], extra_indexes=())
        if wanted.frontend == LATEST and not wanted.lane.portable:
            if _FRONTEND not in known:
                self._ledger.add(Pinned(ref=_FRONTEND, commit=str(resolved(wanted, journal).frontend)))
            wanted = replace(wanted, frontend=known[_FRONTEND])
        return wanted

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
        elif not found.commit and _content_of(wanted) not in known:
            self._ledger.add(Pinned(ref=_content_of(wanted), commit=found.identity))
        return found


def is_outdated(ledger: Ledger, request: Request) -> bool:
    """Whether a name that the sweep pinned means another version by now, or can't be looked up."""
    git, unread, known = Git(request.sources), Journal(io.StringIO()), ledger.commits
    now: dict[str, str | None] = {}
    try:
        for variant in variants_of(request, PackConfig()):
            wanted = replace(variant.wanted, refresh=True)
            for ref in () if wanted.lane.portable else {name for name in known if " " not in name} - now.keys():
                found = comfyui_for(replace(wanted, comfyui_version=ref), git, unread)
                now[ref] = None if found.stand_in else found.commit
            if _content_of(wanted) in known:
                now[_content_of(wanted)] = comfyui_for(wanted, git, unread).identity
            if wanted.torch_version == LATEST and not wanted.lane.portable and _torch_of(wanted) in known:
                now[_torch_of(wanted)] = resolved(wanted, unread).torch_version
            if wanted.frontend == LATEST and not wanted.lane.portable and _FRONTEND in known:
                now[_FRONTEND] = resolved(wanted, unread).frontend
    except TestError:
        return True
    return any(known[name] != version for name, version in now.items())


def _torch_of(wanted: Wanted) -> str:
    return f"torch {wanted.lane.torch_build} {wanted.python_version} {wanted.lane.system}"


def _content_of(wanted: Wanted) -> str:
    """Returns the ledger's name for a ComfyUI that has no commit."""
    return "the portable bundle" if wanted.lane.portable else "the plain folder"


class SweepWorld(World):
    def __init__(self, request: Request, scratch: Path, pins: Pins) -> None:
        super().__init__(request, scratch)
        self._pins = pins

    def wanted(self, wanted: Wanted, journal: Journal) -> Wanted:
        return self._pins.pinned(wanted, self.git, journal)
