"""One boot of ComfyUI, with one pack or with two, and what it shows of each."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from comfy_test.model.finding import Finding
from comfy_test.runner.observations import CoreChanged, PackLoaded, Place
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.runtime import Runtime


class Route(Place):
    method: str
    path: str

    @property
    def key(self) -> tuple[str, str]:
        return self.method, re.sub(r"\{[^}]*\}", "{}", self.path)


@dataclass(frozen=True)
class BootSnapshot:
    packs: Mapping[str, PackLoaded]
    """By folder, in the order of loading."""
    end: Finding | None = None
    """Why ComfyUI did not come up."""
    routes: Sequence[Route] = ()
    core_changes: Sequence[CoreChanged] = field(default_factory=tuple)


def boot(runtime: Runtime) -> BootSnapshot:
    runtime.stop()
    is_up = (server := runtime.boot()).wait_for_boot()
    seen = server.observations.since()
    packs = {pack.folder: pack for pack in seen if isinstance(pack, PackLoaded)}
    if not is_up:
        return BootSnapshot(packs, runtime.diagnose_and_stop(None, "while it started"))
    changes = [each for each in seen if isinstance(each, CoreChanged)]
    return BootSnapshot(
        packs, None, TypeAdapter(list[Route]).validate_python(ask_the_kit(server, "routes") or []), changes
    )


def ask_the_kit(server: Server, route: str, body: object = None) -> object:
    """None if a pack has got in its way."""
    url = f"{server.api.base_url}/comfy-test-kit/{route}"
    response = server.api.session.request("GET" if body is None else "POST", url, json=body, timeout=60)
    return response.json() if response.ok else None
