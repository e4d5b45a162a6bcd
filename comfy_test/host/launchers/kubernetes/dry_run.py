"""The Jobs that a run would submit. The cluster is not contacted, and nothing is built."""

from __future__ import annotations

import io
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from comfy_test.errors import TestError
from comfy_test.executors.kubernetes.manifest import Purpose, job_for
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.host.images.nightly.newest import PUSHED, newest_lane, newest_sidecar
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.launchers.kubernetes.allowed import require_allowed
from comfy_test.host.launchers.kubernetes.cluster import Cluster, pod_for, registry_of
from comfy_test.host.launchers.kubernetes.images import PoolImages
from comfy_test.host.plan.plan import plan_only
from comfy_test.host.request import Request


def jobs_for(request: Request, cluster: Cluster) -> Iterator[dict[str, Any]]:
    """Yield the Job manifest of each lane of a request."""
    git, pool = Git(request.sources), cluster.pool_for(request.sources)
    pack, plans = plan_only(request, git)
    for plan in plans:
        require_allowed(plan.spec, request, pool.images)
        pod = pod_for(uuid.uuid4().hex[:12], plan.spec, image_names(plan.spec, pool, git), pool, request)
        yield job_for(pod, pool, namespace_of(cluster), Purpose(pack, plan.name, owner=pool.owner or ""))


def image_names(spec: ImageSpec, pool: Pool, git: Git) -> tuple[str, str | None]:
    """Return the names of the lane image and the sidecar image, as far as they are known before a Job starts."""
    if spec.comfyui_version == PUSHED:
        registry = registry_of(pool, f"--comfyui-version {PUSHED}")
        return newest_lane(registry, spec), newest_sidecar(registry) if spec.browser else None
    images = PoolImages(pool)
    return images.names_of(images.name(spec, git, Journal(io.StringIO())))


def namespace_of(cluster: Cluster) -> str:
    """Return the pool's namespace, or else the kubeconfig's, or else `default`."""
    if cluster.pool.namespace is None:
        with suppress(TestError):  # No credentials are needed to print a document.
            return cluster.connect().namespace
    return cluster.pool.namespace or "default"
