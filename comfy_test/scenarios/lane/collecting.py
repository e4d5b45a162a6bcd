"""A container in which a pack that is meant for a lane is loaded, so that its code never runs on the host."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from comfy_test.executors.docker import CONFINED
from comfy_test.executors.engine import engine
from comfy_test.host.images.choose import sidecar_alone
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.lanes import lanes
from comfy_test.host.sources import Sources
from comfy_test.host.throwaway import throwaway
from comfy_test.host.visit import require_docker_client
from comfy_test.model.lane import lane_named
from comfy_test.scenarios.lane.images import image_on
from comfy_test.scenarios.lane.sidecar import Sidecar

_LIMITS = {"init": True, "network_mode": "none", "mem_limit": "2g", "pids_limit": 512, **CONFINED}


@contextmanager
def container_for_loading(sources: Sources, journal: Journal) -> Iterator[Sidecar]:
    require_docker_client()
    lane = lane_named("linux-cpu", lanes()).image
    assert lane is not None
    with engine() as client:
        image = image_on(client, sidecar_alone(client, Wanted(lane, sources), journal), "chromium", sources, journal)
        with throwaway(client, "scenarios", image, ("sleep", "3600"), _LIMITS) as name:
            client.api.start(name)
            place = Sidecar(name)
            place.furnish()
            yield place
