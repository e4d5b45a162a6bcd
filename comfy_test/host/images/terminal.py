"""The image that films the install log in a real terminal. Only COMFY_TEST_INSTALL_VIDEO=x11 needs it."""

from __future__ import annotations

from docker import DockerClient

from comfy_test.executors.engine import image_id
from comfy_test.host.data import pins
from comfy_test.host.git import Git
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import RECORD, ImageRecord
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.details import inspected
from comfy_test.host.images.stages import Stage, base_stage
from comfy_test.host.journal import Journal
from comfy_test.host.sources import Sources

_SIZE_GB = 0.15


def terminal_stage(base_tag: str) -> Stage:
    return Stage("terminal", base_tag, _SIZE_GB, settings=("debian_mirror",))


def terminal_image(client: DockerClient, lane_image: str | None, sources: Sources, journal: Journal) -> str:
    """Its tag, once it is built. It stands on the lane's own base, if the run got as far as having one."""
    if base := _base_of(client, lane_image):
        stages = [terminal_stage(base)]
    else:
        default = base_stage(debian_image(client, pins().python, sources, journal), sources)
        stages = [default, terminal_stage(default.tag)]
    Builder(client, sources, Git(sources), journal).ensure(stages)
    return stages[-1].tag


def _base_of(client: DockerClient, lane_image: str | None) -> str | None:
    if not (lane_image and image_id(client, lane_image)):
        return None
    base = ImageRecord.model_validate_json(inspected(client, lane_image).labels[RECORD]).base
    return base if image_id(client, base) else None
