"""Boots ComfyUI with one pack or with two, and records what it shows of each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from comfy_test.runner.observations import CoreChanged, PackLoaded, Place
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.verdict.evidence import Evidence


class Route(Place):
    """An HTTP route of the server, with the place of its handler."""

    method: str
    path: str

    @property
    def key(self) -> tuple[str, str]:
        """The method and the path without the names of its parameters, which is equal for routes that collide."""
        return self.method, re.sub(r"\{[^}]*\}", "{}", self.path)


@dataclass(frozen=True)
class BootSnapshot:
    """What one boot of ComfyUI showed: the packs, the routes, and changes to ComfyUI's own nodes."""

    packs: Mapping[str, PackLoaded]
    """The packs by folder name, in the order in which they loaded."""
    end: Evidence | None = None
    """The finding that says why ComfyUI did not start, if it did not."""
    routes: Sequence[Route] = ()
    core_changes: Sequence[CoreChanged] = field(default_factory=tuple)


def boot(runtime: Runtime) -> BootSnapshot:
    """Restart ComfyUI, and return what the boot showed."""
    runtime.stop()
    server, is_up = runtime.boot()
    seen = server.observations.since()
    packs = {pack.folder: pack for pack in seen if isinstance(pack, PackLoaded)}
    if not is_up:
        return BootSnapshot(packs, runtime.diagnose_and_stop(None, "while it started"))
    changes = [each for each in seen if isinstance(each, CoreChanged)]
    return BootSnapshot(
        packs, None, TypeAdapter(list[Route]).validate_python(ask_the_kit(server, "routes") or []), changes
    )


def ask_the_kit(server: Server, route: str, body: object = None) -> object:
    """Call a route of the plugin `kit` and return its JSON, or None if a pack has broken the route."""
    url = f"{server.api.base_url}/comfy-test-kit/{route}"
    response = server.api.session.request("GET" if body is None else "POST", url, json=body, timeout=60)
    return response.json() if response.ok else None
