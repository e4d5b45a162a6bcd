"""The tags of the images that a run would use, so that CI can cache them. No stage is built."""

from __future__ import annotations

import io

from docker import DockerClient

from comfy_test.executors.engine import engine
from comfy_test.host.foresight import foreseen
from comfy_test.host.git import Git
from comfy_test.host.images.choose import comfyui_for, own_chain
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.request import Request


def image_tags(request: Request) -> list[str]:
    """Each after the one that it stands on. The Debian image is fetched if absent: its id is in every tag."""
    git = Git(request.sources)
    _, plans = foreseen(request, git)
    with engine(plans[0].wanted.lane.engine) as client:
        return list(dict.fromkeys(tag for plan in plans for tag in _tags(client, plan.wanted, git)))


def _tags(client: DockerClient, wanted: Wanted, git: Git) -> list[str]:
    unread = Journal(io.StringIO())
    wanted = resolved(wanted, unread)
    chain = own_chain(client, wanted, comfyui_for(wanted, git, unread), unread)
    return [stage.tag for stage in (*chain.stages, *[chain.sidecar] * wanted.browser)]
