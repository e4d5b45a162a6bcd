"""The tags of the images that a run would use, so that CI can cache them. No stage is built."""

from __future__ import annotations

import io

from docker import DockerClient

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.choose import comfyui_for, own_chain
from comfy_test.host.images.comfyui import LATEST, can_move
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.plan.plan import plan_only
from comfy_test.host.request import Request


def image_tags(request: Request, only_stable: bool = False) -> list[str]:
    """Return the tags of a run's images, each after its parent.

    `only_stable` leaves out the images that follow a branch of ComfyUI, or the latest frontend or bundle.
    The Debian image is fetched if it is absent, because every tag depends on its id.
    """
    git = Git(request.sources)
    _, plans = plan_only(request, git)
    with engine(plans[0].spec.lane.engine) as client:
        return list(dict.fromkeys(tag for plan in plans for tag in _tags(client, plan.spec, git, only_stable)))


def _tags(client: DockerClient, spec: ImageSpec, git: Git, only_stable: bool) -> list[str]:
    unread = Journal(io.StringIO())
    version = (spec.portable_version or LATEST) if spec.lane.portable else spec.comfyui_version
    moves = can_move(version) or spec.frontend == LATEST
    spec = resolved(spec, unread)
    chain = own_chain(client, spec, comfyui_for(spec, git, unread), unread)
    stages = chain.stages[: -len(chain.after("torch"))] if only_stable and moves else chain.stages
    return [stage.tag for stage in (*stages, *([chain.sidecar] if spec.browser else []))]
