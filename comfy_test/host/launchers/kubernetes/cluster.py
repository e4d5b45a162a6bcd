"""A pool's cluster: its settings, the connection that a command's lanes share, and the pod for a lane."""

from __future__ import annotations

import getpass
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.executors.base import Gpus, Pod
from comfy_test.executors.kubernetes.api import Api
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.manifest import Purpose, memory_for
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.executors.kubernetes.status import Pods
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.plan.environment import egress_for
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources


@dataclass(frozen=True)
class Cluster:
    """A pool, and the kubeconfig through which its cluster is reached."""

    pool: Pool
    kubeconfig: Path | None = None
    context: str | None = None

    def connect(self) -> Api:
        """Return a client for the cluster's API."""
        return Api(self.kubeconfig, self.context, self.pool.namespace, stop_if_asked)

    def pool_for(self, sources: Sources) -> Pool:
        """Return the pool, with the registry of `sources` and this user as its owner if it names none."""
        owner = self.pool.owner
        with suppress(OSError, KeyError):  # A container's user may have no name.
            owner = owner or getpass.getuser()
        return self.pool.model_copy(update={"registry": self.pool.registry or sources.registry, "owner": owner})


class Connection:
    """The client and the watch of pods that all lanes of a command share. It connects on first use."""

    def __init__(self, cluster: Cluster, sources: Sources) -> None:
        self._cluster, self.pool = cluster, cluster.pool_for(sources)
        self._connecting = threading.Lock()
        self._opened: tuple[Api, Pods] | None = None

    def open(self) -> tuple[Api, Pods]:
        """Return the client and the watch, and connect if that is not done yet."""
        with self._connecting:
            if self._opened is None:
                self._opened = (api := self._cluster.connect(), Pods(api))
        return self._opened

    def executor(self, pack: str = "", lane: str = "", sweep: str = "") -> KubernetesExecutor:
        """Return an executor whose Job will carry these names and the pool's owner."""
        return KubernetesExecutor(*self.open(), self.pool, Purpose(pack, lane, sweep, self.pool.owner or ""))

    def close(self) -> None:
        """Stop watching the cluster's pods."""
        if self._opened:
            self._opened[1].close()


def registry_of(pool: Pool, needed_by: str) -> str:
    """Return the pool's registry, or raise ConfigError if the flag `needed_by` has none to use."""
    if not pool.registry:
        raise ConfigError(
            f"{needed_by} needs a registry. Name one under `registry` in the pool file, or with --registry."
        )
    return pool.registry


def with_pool(request: Request, pool: Pool) -> Request:
    """Return the request with the pool's registry, and its mirror for each source that the user has not set."""
    sources = request.sources
    unset = {name: value for name, value in pool.mirrors if value and not getattr(sources, name)}
    mirrors: dict[str, Any] = {name: Path(value) if name == "ca_bundle" else value for name, value in unset.items()}
    return replace(request, sources=replace(sources, registry=pool.registry or sources.registry, **mirrors))


def pod_for(run_id: str, spec: ImageSpec, images: tuple[str, str | None], pool: Pool, request: Request) -> Pod:
    """Return the description of a lane's pod. `images` names the lane's image and the sidecar's."""
    memory = request.memory_bytes or memory_for(pool, spec.cuda is not None)
    # The cluster's network policies are the firewall, so the guard only relays the proxy.
    egress = egress_for(request)
    egress = replace(egress, firewall=False, allowed=(*egress.allowed, *((str(each), 0) for each in pool.allow_egress)))
    return Pod(run_id, *images, memory, gpus=Gpus("nvidia") if spec.cuda else None, egress=egress)
