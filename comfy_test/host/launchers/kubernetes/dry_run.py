"""The Jobs that a run would submit. The cluster is not contacted, and nothing is built."""

from __future__ import annotations

import io
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from comfy_test.errors import TestError
from comfy_test.executors.kubernetes.jobs import LANE, PACK
from comfy_test.executors.kubernetes.manifest import job_for
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.launchers.kubernetes.images import PoolImages
from comfy_test.host.launchers.kubernetes.launcher import Cluster, pod_for
from comfy_test.host.plan.plan import plan_only
from comfy_test.host.request import Request


def jobs_for(request: Request, cluster: Cluster) -> Iterator[dict[str, Any]]:
    """Yield the Job manifest of each lane of a request."""
    git, pool = Git(request.sources), cluster.pool_for(request)
    pack, plans = plan_only(request, git)
    for plan in plans:
        images = PoolImages(pool).name(plan.spec, git, Journal(io.StringIO()))
        pod = pod_for(uuid.uuid4().hex[:12], plan, images, pool, request)
        yield job_for(pod, pool, namespace_of(cluster), {PACK: pack, LANE: plan.name})


def namespace_of(cluster: Cluster) -> str:
    """Return the pool's namespace, or else the kubeconfig's, or else `default`."""
    if cluster.pool.namespace is None:
        with suppress(TestError):  # No credentials are needed to print a document.
            return cluster.connect().namespace
    return cluster.pool.namespace or "default"
