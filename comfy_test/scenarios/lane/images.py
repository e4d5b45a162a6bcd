"""The sidecar's image with pytest in it, and with Firefox if that is asked for."""

from __future__ import annotations

from docker import DockerClient

from comfy_test.host.data import ROOT
from comfy_test.host.git import Git
from comfy_test.host.images.build import Builder
from comfy_test.host.images.stages import Stage
from comfy_test.host.journal import Journal
from comfy_test.host.sources import Sources
from comfy_test.scenarios.model.pack import BrowserName

_SCENARIOS_GB, _FIREFOX_GB = 0.05, 0.45


def stages_on(sidecar: str, browser: BrowserName, sources: Sources) -> list[Stage]:
    files = {"scenarios.txt": (ROOT / "images" / "scenarios.txt").read_bytes()}
    index = {"UV_DEFAULT_INDEX": sources.package_index}
    pytest = Stage("scenarios", sidecar, _SCENARIOS_GB, index, files, settings=("package_index",))
    firefox = Stage("firefox", pytest.tag, _FIREFOX_GB, settings=("debian_mirror",))
    return [pytest, firefox] if browser == "firefox" else [pytest]


def image_on(client: DockerClient, sidecar: str, browser: BrowserName, sources: Sources, journal: Journal) -> str:
    stages = stages_on(sidecar, browser, sources)
    Builder(client, sources, Git(sources), journal).ensure(stages)
    return stages[-1].tag
