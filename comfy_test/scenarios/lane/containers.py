"""Builds the image that runs scenario workers, and starts a container of it for loading a pack.

The image is the sidecar's image with pytest, and with Firefox if that is asked for. A pack that is meant for a lane is
loaded in a container, so that its code never runs on the host.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from docker import DockerClient

from comfy_test.executors.docker.engine import engine
from comfy_test.executors.docker.executor import CONFINED
from comfy_test.host.features.interactive import require_docker_client
from comfy_test.host.images.build import Builder
from comfy_test.host.images.choose import sidecar_alone
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.containers import temporary_container
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import ROOT
from comfy_test.host.settings.lanes import lanes
from comfy_test.host.settings.sources import Sources
from comfy_test.model.lane import lane_named
from comfy_test.scenarios.lane.sidecar import Sidecar
from comfy_test.scenarios.model.pack import BrowserName

_LIMITS = {"init": True, "network_mode": "none", "mem_limit": "2g", "pids_limit": 512, **CONFINED}
_SCENARIOS_GB, _FIREFOX_GB = 0.05, 0.45


@contextmanager
def container_for_loading(sources: Sources, journal: Journal) -> Iterator[Sidecar]:
    """Yield a temporary container without a network, in which a worker can load a pack."""
    require_docker_client()
    lane = lane_named("linux-cpu", lanes()).image
    assert lane is not None
    with engine() as client:
        image = image_on(client, sidecar_alone(client, ImageSpec(lane, sources), journal), "chromium", sources, journal)
        with temporary_container(client, "scenarios", image, ("sleep", "3600"), _LIMITS) as name:
            client.api.start(name)
            place = Sidecar(name)
            place.copy_code()
            yield place


def stages_on(sidecar: str, browser: BrowserName, sources: Sources) -> list[Stage]:
    """Return the build stages that add pytest to a sidecar image, and Firefox if that is the browser."""
    files = {"scenarios.txt": (ROOT / "images" / "scenarios.txt").read_bytes()}
    index = {"UV_DEFAULT_INDEX": sources.package_index}
    pytest = Stage("scenarios", sidecar, _SCENARIOS_GB, index, files, settings=("package_index",))
    firefox = Stage("firefox", pytest.tag, _FIREFOX_GB, settings=("debian_mirror",))
    return [pytest, firefox] if browser == "firefox" else [pytest]


def image_on(client: DockerClient, sidecar: str, browser: BrowserName, sources: Sources, journal: Journal) -> str:
    """Return the tag of the workers' image for a sidecar image, and build it if it is missing."""
    stages = stages_on(sidecar, browser, sources)
    Builder(client, sources, Git(sources), journal).ensure(stages)
    return stages[-1].tag
