"""The resolver that gives all packs of a sweep the same versions, even if `latest` changes before the sweep ends."""

from __future__ import annotations

import copy
import io
import threading
from dataclasses import replace
from pathlib import Path

from typing_extensions import Self

from comfy_test.errors import ConfigError, TestError
from comfy_test.host.features.sweep.ledger import Ledger, Pinned
from comfy_test.host.images.choose import comfyui_for
from comfy_test.host.images.comfyui import LATEST, ComfyUI, UnreachableError
from comfy_test.host.images.nightly.newest import PUSHED
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.files import key_for
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.pack.remote import remote_of
from comfy_test.host.plan.plan import Plan
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import without_credentials

_FRONTEND = "the frontend"
"""The ledger's names for torch and the frontend have spaces, so that no ref of ComfyUI's is mistaken for them."""


class Pins:
    """The versions of ComfyUI, torch and the frontend that a sweep has pinned in its ledger."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._found: dict[str, ComfyUI | None] = {}
        self._looking = threading.Lock()

    def pinned(self, spec: ImageSpec, git: Git, journal: Journal) -> ImageSpec:
        """Return the spec with the sweep's pinned versions, and pin those that are needed for the first time."""
        ref = spec.comfyui_version
        spec = replace(spec, known=self._ledger.images.get(image_key(spec)))
        if ref == PUSHED:
            return spec
        with self._looking:
            if ref not in self._found:
                self._found[ref] = self._find(spec, git, journal)
            spec = self._exact(spec, journal)
        return replace(spec, comfyui=self._found[ref])

    def _exact(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        """Return the spec with the torch and frontend that were newest when the sweep first needed them."""
        known, torch = self._ledger.commits, _torch_of(spec)
        if spec.torch_version == LATEST and not spec.lane.portable:
            if torch not in known:
                self._ledger.add(Pinned(ref=torch, commit=resolved(spec, journal).torch_version))
            spec = replace(spec, torch=known[torch], extra_indexes=())
        if spec.frontend == LATEST and not spec.lane.portable:
            if _FRONTEND not in known:
                self._ledger.add(Pinned(ref=_FRONTEND, commit=str(resolved(spec, journal).frontend)))
            spec = replace(spec, frontend=known[_FRONTEND])
        return spec

    def _find(self, spec: ImageSpec, git: Git, journal: Journal) -> ComfyUI | None:
        ref, known = spec.comfyui_version, self._ledger.commits
        try:
            found = comfyui_for(replace(spec, comfyui_version=known.get(ref, ref)), git, journal)
        except UnreachableError:
            if ref in known:
                raise
            return None  # The launcher then looks for a local image, and reports what it does.
        if found.commit and ref not in known:
            self._ledger.add(Pinned(ref=ref, commit=found.commit))
        elif not found.commit and _content_of(spec) not in known:
            self._ledger.add(Pinned(ref=_content_of(spec), commit=found.identity))
        return found


def image_key(spec: ImageSpec) -> str:
    """Return a hash of what a spec asks its images to have."""
    versions = [spec.comfyui_version, spec.python_version, spec.torch_version, spec.frontend, spec.portable_version]
    extras = [spec.debian_packages, spec.cuda_toolkit, spec.browser, spec.known and spec.known.images.lane.id]
    return key_for(
        [spec.lane.model_dump(mode="json"), *versions, *extras, "/" in spec.torch_version and spec.extra_indexes]
    )


def is_outdated(ledger: Ledger, request: Request) -> bool:
    """Return whether a name that the sweep pinned now means another version, or can't be looked up."""
    git, unread, known = Git(request.sources), Journal(io.StringIO()), ledger.commits
    now: dict[str, str | None] = {}
    if request.comfyui_version == PUSHED:  # Only a Job can tell which lane is the newest.
        return True
    try:
        for variant in variants_of(request, PackConfig()):
            spec = replace(variant.spec, refresh=True)
            for ref in () if spec.lane.portable else {name for name in known if " " not in name} - now.keys():
                found = comfyui_for(replace(spec, comfyui_version=ref), git, unread)
                now[ref] = None if found.stand_in else found.commit
            if _content_of(spec) in known:
                now[_content_of(spec)] = comfyui_for(spec, git, unread).identity
            if spec.torch_version == LATEST and not spec.lane.portable and _torch_of(spec) in known:
                now[_torch_of(spec)] = resolved(spec, unread).torch_version
            if spec.frontend == LATEST and not spec.lane.portable and _FRONTEND in known:
                now[_FRONTEND] = resolved(spec, unread).frontend
    except TestError:
        return True
    return any(known[name] != version for name, version in now.items())


def _torch_of(spec: ImageSpec) -> str:
    return f"torch {spec.lane.torch_build} {spec.python_version} {spec.lane.system}"


def _content_of(spec: ImageSpec) -> str:
    """Return the ledger's name for a ComfyUI that has no commit."""
    return "the portable bundle" if spec.lane.portable else "the plain folder"


class SweepResolver(Resolver):
    """A resolver for one pack of a sweep, which uses the versions that the sweep has pinned."""

    def __init__(self, request: Request, scratch: Path, pins: Pins) -> None:
        super().__init__(request, scratch)
        self._pins, self.lane = pins, ""
        self.unavailable: str | None = None
        """The reason why the lane's images can't be had, if their trial has failed."""

    def for_lane(self, lane: str) -> Self:
        """Return a copy of this resolver for one of the pack's lanes."""
        own = copy.copy(self)
        own.lane = lane
        return own

    def selected(self, plans: list[Plan]) -> list[Plan]:
        """Return the plans to run. By default these are all of them."""
        return plans

    def exact_name(self, pack: Checkout) -> str | None:
        """Return the name under which --packs-from would get this very commit or version of the pack."""
        if not (self.pack_is_untrusted and (remote := remote_of(self.request.pack))):
            return str(pack.root).encode(errors="backslashreplace").decode()
        return pack.release or f"{without_credentials(remote.source)}@{pack.commit}"

    def asked_for(self, spec: ImageSpec) -> ImageSpec:
        """Return what the lane asks of its images, before any `latest` is pinned. By default it is the planned spec."""
        return spec

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        """Return the image spec with the sweep's pinned versions."""
        if self.unavailable:
            raise ConfigError(self.unavailable)
        asked = self.asked_for(spec)
        return asked if asked.known else self._pins.pinned(asked, self.git, journal)
