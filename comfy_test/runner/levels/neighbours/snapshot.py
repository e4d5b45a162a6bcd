"""Boots ComfyUI with one pack or with two, and records what it shows of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from comfy_test.runner.observations import CoreChanged, PackLoaded
from comfy_test.runner.server.kit_client import Route, routes_of
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.verdict.evidence import Evidence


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
    return BootSnapshot(packs, None, routes_of(server), changes)
