"""The code that repeats an earlier sweep's lanes with the same packs and packages, on the same or another ComfyUI.

The earlier sweep may be someone else's. So like a lock, it chooses no secret, mount, login or folder of the host.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from docker import DockerClient
from pydantic import TypeAdapter, ValidationError

from comfy_test.errors import ConfigError
from comfy_test.host.features.replay.images import images_of
from comfy_test.host.features.replay.resolver import find_pack, workflow_peers_in
from comfy_test.host.features.sweep.ledger import Ledger
from comfy_test.host.features.sweep.resolver import Pins, SweepResolver
from comfy_test.host.features.sweep.resume import as_begun, differences, resume_key
from comfy_test.host.features.sweep.status import exact_name_in, lock_in
from comfy_test.host.images.choose import Images
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.nightly.newest import PUSHED
from comfy_test.host.images.spec import ImageSpec, KnownImages
from comfy_test.host.io.journal import Journal
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.kept import restore
from comfy_test.host.pack.workflow_peers import Maker, WorkflowPeer
from comfy_test.host.pack.workflows import Filters
from comfy_test.host.plan.plan import Plan
from comfy_test.host.request import Request
from comfy_test.model.config import InstallRoute, PeerPack
from comfy_test.model.finding import listed
from comfy_test.model.job import Job
from comfy_test.model.lock import Lock
from comfy_test.model.options import RunOptions

_MAY_DIFFER = ("--comfyui-repo", "--comfyui-version", "--torch-version", "--frontend-version", "--python")
_TAKEN_OVER: dict[str, tuple[str, Any]] = {
    "--lane": ("lanes", tuple[str, ...]),
    "--levels": ("levels", tuple[str, ...] | None),
    "--level": ("last_level", str | None),
    "--branch": ("branch", str | None),
    "--install-as": ("install_as", tuple[InstallRoute, ...]),
    "--python": ("python", str | None),
    "--torch-version": ("torch", str | None),
    "--frontend-version": ("frontend", str | None),
    "--comfyui-arg": ("comfyui_args", tuple[str, ...] | None),
    "--strict": ("strict", bool),
    "--timeout": ("timeout", int | None),
}
"""The flags that a repeat takes from the earlier sweep, each with its field of the request and that field's type."""
PUBLIC_FLAGS = (
    *_TAKEN_OVER,
    *("--workflow", "--network", "--from", "--no-stand-ins"),
    *(f"--{name.replace('_', '-')}" for name in RunOptions.model_fields),
)
"""The settings of a sweep that say nothing about the machine, and so stay in a public copy."""
_COMFYUI_MARK = re.compile(r"\+comfyui-[^+]*")


def request_like(earlier: Ledger, own: Request) -> Request:
    """Return the request with the earlier sweep's flags, for each that the user has not given.

    Raise ConfigError if a flag still differs, unless it chooses a version.
    """
    then, usual, now = earlier.asked[-1].settings, resume_key(Request()), resume_key(own)
    if not as_begun(Request(), earlier).options.stand_ins:
        then = then | {"--no-stand-ins": True}
    unset = {flag: value for flag, value in then.items() if flag in now and now[flag] == usual[flag]}
    # The earlier run's lock says which release a `latest` was.
    unset = {flag: value for flag, value in unset.items() if not (flag in _MAY_DIFFER and value == LATEST)}
    try:
        taken = {
            field: TypeAdapter(kind).validate_python(unset[flag])
            for flag, (field, kind) in _TAKEN_OVER.items()
            if flag in unset
        }
        options = {name: unset.get(f"--{name.replace('_', '-')}", value) for name, value in own.options}
        options["offline"] = own.options.offline or unset.get("--network") == "none"
        options["stand_ins"] = own.options.stand_ins and not unset.get("--no-stand-ins")
        taken["options"] = RunOptions.model_validate(options)
        if filters := unset.get("--workflow"):
            only = filters["only"].split(",") if filters["only"] else ()
            taken["filters"] = TypeAdapter(Filters).validate_python(filters | {"only": only})
    except (ValidationError, LookupError, TypeError, AttributeError):
        raise ConfigError(f"The settings of {earlier.folder} are damaged, so it can't be repeated.") from None
    request = replace(own, **taken)
    if flags := [flag for flag in differences(then, resume_key(request)) if flag not in _MAY_DIFFER]:
        raise ConfigError(
            f"{earlier.folder} ran with a different {listed(flags)}. Give the same, so that only the versions differ."
        )
    return request


@dataclass(frozen=True)
class Repeat:
    """The sweep whose packs and packages are used again."""

    of: Ledger
    on: Mapping[str, Mapping[str, Path]] | None = None
    """For each pack, the only lanes to run, each with the folder of a run whose images it gets."""


class RepeatResolver(SweepResolver):
    """A resolver that takes a pack, its peers and its packages from an earlier sweep's run."""

    def __init__(self, repeat: Repeat, key: str, request: Request, scratch: Path, pins: Pins) -> None:
        super().__init__(request, scratch, pins)
        self._repeat, self._key, self._on = repeat, key, repeat.on[key] if repeat.on else None
        self._folders = repeat.of.lanes_of(key)
        self._locks = {lane: lock for lane, folder in self._folders.items() if (lock := lock_in(folder))}
        drawn = (lock.settings for lock in self._locks.values() if lock.settings and lock.settings.python_drawn_from)
        self.request = replace(request, python=request.python or next((each.python for each in drawn), None))

    def pack(self) -> Checkout:
        """Return the earlier run's copy of the pack, or else fetch its commit or version again."""
        self.pack_is_untrusted = True
        for lane, lock in self._locks.items():
            if lock.pack and (found := find_pack(self, lock.pack, self._folders[lane])):
                return found
        raise ConfigError(f"{self._repeat.of.folder.name} has no copy of this pack, so there is nothing to repeat.")

    def selected(self, plans: list[Plan]) -> list[Plan]:
        """Return the plans of the lanes that are to be repeated."""
        return [plan for plan in plans if self._on is None or plan.name in self._on]

    def exact_name(self, pack: Checkout) -> str | None:
        """Return the name that the earlier sweep recorded for the pack."""
        return exact_name_in(self._repeat.of, self._key, pack.commit)

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        """Return a peer or a neighbour as the earlier run had it."""
        lane, lock = self._earlier
        if not (then := lock and lock.peers.get(name)):
            return super().peer(name, peer, journal)
        exact = PeerPack(repo=then.release) if then.release else peer.model_copy(update={"commit": then.commit})
        return restore(then, self._folders[lane]) or super().peer(name, exact, journal)

    def workflow_peers(
        self, makers: list[Maker], missing: Callable[[str, str], None]
    ) -> Iterable[tuple[str, WorkflowPeer]]:
        """Return the peers that --with-peers found in the earlier run, so that the Registry is not asked."""
        lock = self._earlier[1]
        return workflow_peers_in(lock) if lock and lock.comfyui else super().workflow_peers(makers, missing)

    def asked_for(self, spec: ImageSpec) -> ImageSpec:
        """Return the spec with the images of the run in `on`, or else with the earlier run's torch."""
        if self._on is None:
            lock = self._earlier[1]
            keeps_torch = not (self.request.torch or spec.lane.portable or spec.comfyui_version == PUSHED)
            return replace(spec, torch=lock.images.inputs.torch) if lock and lock.images and keeps_torch else spec
        if not ((lock := lock_in(self._on[self.lane])) and lock.images and lock.comfyui):
            return spec
        spec, inputs = replace(spec, known=KnownImages(images=lock.images, comfyui=lock.comfyui)), lock.images.inputs
        if spec.lane.portable:
            return spec
        # With these versions, a launcher that can't use the known images looks for the same by name.
        return replace(
            spec, comfyui_version=lock.comfyui.commit or LATEST, torch=inputs.torch, frontend=inputs.frontend
        )

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        """Return the images of the run in `on`, and pull or build those that the engine no longer has."""
        if not (self._on and spec.known):
            return super().images(client, spec, journal)
        return images_of(client, spec.known.images, spec.known.comfyui, spec, self.git, self.request.trust, journal)

    def job(self, job: Job) -> Job:
        """Return the job with a pin for each package that the earlier install brought. ComfyUI keeps its own."""
        lock = self._earlier[1]
        packages, image = (lock.packages, lock.image_packages) if lock else ({}, {})
        return job.model_copy(
            update={"pins": {n: each for n, each in packages.items() if image.get(n) != each.version}}
        )

    @property
    def _earlier(self) -> tuple[str, Lock | None]:
        """The earlier run of this lane. A lane's name says which ComfyUI it has only if the sweep has several."""
        alike = (lane for lane in self._locks if _COMFYUI_MARK.sub("", lane) == _COMFYUI_MARK.sub("", self.lane))
        lane = self.lane if self.lane in self._locks else next(alike, "")
        return lane, self._locks.get(lane)
