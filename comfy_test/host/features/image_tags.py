"""The tags of the images that a run would use, so that CI can cache them. No stage is built."""

from __future__ import annotations

import io

from docker import DockerClient

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.choose import comfyui_for, own_chain
from comfy_test.host.images.releases import resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.plan.plan import plan_only
from comfy_test.host.request import Request


def image_tags(request: Request) -> list[str]:
    """Return the tags of a run's images, each after its parent.

    The Debian image is fetched if it is absent, because every tag depends on its id.
    """
    git = Git(request.sources)
    _, plans = plan_only(request, git)
    with engine(plans[0].spec.lane.engine) as client:
        return list(dict.fromkeys(tag for plan in plans for tag in _tags(client, plan.spec, git)))


def _tags(client: DockerClient, spec: ImageSpec, git: Git) -> list[str]:
    unread = Journal(io.StringIO())
    spec = resolved(spec, unread)
    chain = own_chain(client, spec, comfyui_for(spec, git, unread), unread)
    return [stage.tag for stage in (*chain.stages, *([chain.sidecar] if spec.browser else []))]
