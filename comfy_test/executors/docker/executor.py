"""Runs a pod as containers on a Docker engine: the lane, its guard and its sidecar."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from docker import DockerClient
from docker.errors import APIError, NotFound
from docker.types import DeviceRequest, Mount

from comfy_test.errors import BrokenError
from comfy_test.executors import guard
from comfy_test.executors.base import DRIVER_CAPABILITIES, Egress, Gpus, Pod, Role, State
from comfy_test.executors.docker import janitor
from comfy_test.executors.docker.engine import MANAGED, RUN, archive_from, output_of
from comfy_test.executors.docker.fuse import try_to_skip_acl_lookups

CONFINED: dict[str, Any] = {"cap_drop": ["ALL"], "security_opt": ["no-new-privileges"]}

_CONFLICT = 409
"""The engine gives this status for a container that is not running, or that is being removed."""
_REMOVAL_SECONDS = 60
_PYTHON = "/opt/comfy-test/venv/bin/python"
_GUARD_SECONDS = 120


def device_request(gpus: Gpus) -> DeviceRequest:
    """Return the Docker device request that attaches these GPUs."""
    if gpus.route == "cdi":
        return DeviceRequest(driver="cdi", device_ids=[f"nvidia.com/gpu={name}" for name in gpus.devices or ["all"]])
    capabilities = [["gpu", *DRIVER_CAPABILITIES]]
    return DeviceRequest(count=0 if gpus.devices else -1, device_ids=list(gpus.devices), capabilities=capabilities)


def remove_run(client: DockerClient, run_id: str) -> None:
    """Remove every container that has the label of this run."""
    found = client.api.containers(all=True, filters={"label": f"{RUN}={run_id}"})
    remove_containers(client, (container["Names"][0].lstrip("/") for container in found))


def remove_containers(client: DockerClient, names: Iterable[str]) -> None:
    """Remove containers, with the lanes last.

    Podman refuses to remove a container whose network another container shares.
    """
    for name in sorted(names, key=lambda name: not name.endswith(("-sidecar", "-guard"))):
        remove_container(client, name)


def remove_container(client: DockerClient, name: str) -> None:
    """Kill and remove a container with its anonymous volumes. A missing container is not an error."""
    with suppress(APIError):  # Podman's forced removal would first wait ten seconds for it to end by itself.
        client.api.kill(name)
    try:
        client.api.remove_container(name, force=True, v=True)
    except APIError as error:
        if error.status_code == _CONFLICT:  # The janitor of a killed run is removing it at this moment.
            with suppress(NotFound):
                client.api.wait(name, condition="removed", timeout=_REMOVAL_SECONDS)
        elif not isinstance(error, NotFound):
            raise
    janitor.unregister(name)


def create_guard(client: DockerClient, owner: str, name: str, image: str, egress: Egress, run_id: str = "") -> None:
    """Create the guard container, which sets the firewall of the container `owner`.

    The guard shares only the network of `owner`, and has only the capability to configure that network.
    """
    janitor.register(name)
    limits = {"mem_limit": "256m", "pids_limit": 2048, "cap_add": ["NET_ADMIN"], **CONFINED}
    client.api.create_container(
        image,
        [_PYTHON, "-I", "-S", "-c", Path(guard.__file__).read_text("utf-8")],
        name=name,
        user="0",
        labels={MANAGED: "true", RUN: run_id},
        environment={"EGRESS": egress.as_json()},
        host_config=client.api.create_host_config(network_mode=f"container:{owner}", **limits),
        use_config_proxy=False,
    )


def start_guard(client: DockerClient, name: str) -> None:
    """Start a guard container, and wait until it has set the firewall."""
    client.api.start(name)
    deadline = time.monotonic() + _GUARD_SECONDS
    while True:
        may_go_on = client.api.inspect_container(name)["State"]["Running"] and time.monotonic() < deadline
        output = client.api.logs(name).decode(errors="replace").strip()
        if guard.READY in output:
            return
        if not may_go_on:
            cause = output.rpartition("\n")[2] or "its guard gave no answer"
            raise BrokenError(
                f"The lane's firewall can't be set ({cause}). The engine's kernel needs nf_tables. "
                "For a pack that you trust, `--allow-egress all` runs without a firewall."
            )
        time.sleep(0.02)


class DockerExecutor:
    """The executor for a Docker or Podman engine."""

    _has_guard = True

    def __init__(self, client: DockerClient) -> None:
        self._client, self._api = client, client.api
        # The names are chosen first, so that `stop` finds a container even if the request to create it got no answer.
        self._prefix = f"comfy-test-{uuid.uuid4().hex[:12]}"
        self._roles: list[Role] = []
        self._disconnected: list[str] = []

    def start(self, pod: Pod) -> None:
        """Create and start the lane, its guard and its sidecar, and wait until the firewall is set."""
        try:
            self._create("lane", pod.lane_image, pod, **self._lane_options(pod))
        except APIError as error:
            if "mount config" not in str(error.explanation):
                raise
            raise BrokenError(
                f"The engine can't mount the models: {error.explanation}. A remote engine needs them at that very "
                "path; Docker Desktop needs their folder under Settings > Resources > File sharing."
            ) from None
        with ThreadPoolExecutor() as pool:
            lane_started = pool.submit(self._api.start, self.name("lane"))
            guarded = pool.submit(self._guard, pod, lane_started)
            if pod.sidecar_image:
                self._create("sidecar", pod.sidecar_image, pod, **self._sidecar_network())
            lane_started.result()
            # Nothing waits for this: it changes only how long things take.
            threading.Thread(
                target=try_to_skip_acl_lookups, args=(self._client, self.name("lane")), daemon=True
            ).start()
            if pod.sidecar_image:
                self._api.start(self.name("sidecar"))
            guarded.result()

    def put(self, role: Role, folder: str, archive: IO[bytes]) -> None:
        """Unpack a tar archive into an existing folder of a container."""
        self._api.put_archive(self.name(role), folder, archive)

    def get(self, role: Role, path: str) -> Iterator[bytes]:
        """Return a tar archive of a file or folder in a container."""
        return archive_from(self._client, self.name(role), path)

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Run a command in a container, and yield its standard output. A stopped container yields nothing."""
        try:
            created = self._api.exec_create(self.name(role), list(command), stderr=False)
            yield from output_of(self._client, created["Id"])
        except APIError as error:
            # Podman answers 500 for a container that has ended.
            if not isinstance(error, NotFound) and error.status_code != _CONFLICT and self.state(role).running:
                raise

    def state(self, role: Role) -> State:
        """Return whether a container is running, or else its exit code and last output."""
        try:
            state = self._api.inspect_container(self.name(role))["State"]
            if state["Running"]:
                return State(running=True)
            output = self._api.logs(self.name(role), tail=30).decode(errors="replace")
        except APIError as error:
            if isinstance(error, NotFound) or error.status_code == _CONFLICT:
                return State(running=False, last_output="The container was removed.")
            raise
        return State(False, state["ExitCode"], state["OOMKilled"], output)

    def cut_network(self) -> str | None:
        """Disconnect the lane from its networks. Return None, or the reason why that is not confirmed."""
        lane = self.name("lane")
        try:
            for network in self._api.inspect_container(lane)["NetworkSettings"]["Networks"]:
                self._api.disconnect_container_from_network(lane, network)
                self._disconnected.append(network)
        except APIError as error:
            return f"the engine can't disconnect the lane ({error.explanation})"
        # With no route there is no endpoint left to try. Only the heading and the loopback's own may remain.
        routes = b"".join(self.exec("lane", ["cat", "/proc/net/route", "/proc/net/ipv6_route"])).splitlines()
        is_cut = routes and all(route.startswith(b"Iface") or b"lo" in route.split() for route in routes)
        return None if is_cut else "the lane still has a route once it is disconnected"

    def restore_network(self) -> str | None:
        """Connect the lane again to the networks that `cut_network` disconnected it from."""
        while self._disconnected:
            self._api.connect_container_to_network(self.name("lane"), self._disconnected.pop())
        return None

    def stop(self) -> None:
        """Remove the containers that `start` created."""
        remove_containers(self._client, map(self.name, self._roles))
        self._roles.clear()

    def abandon(self) -> list[str]:
        """Stop managing the containers, and return their names. The caller must then remove them."""
        roles, self._roles = self._roles, []
        return [self.name(role) for role in roles]

    def published_port(self) -> int:
        """Return the port of the host that leads to the lane's published port."""
        bindings = self._api.inspect_container(self.name("lane"))["NetworkSettings"]["Ports"]
        return int(next(filter(None, bindings.values()))[0]["HostPort"])

    def name(self, role: Role) -> str:
        """Return the name of the container that has this role."""
        return f"{self._prefix}-{role}"

    def _guard(self, pod: Pod, lane_started: Future[None]) -> None:
        if self._has_guard and (pod.egress.firewall or pod.egress.proxies):
            self._roles.append("guard")
            create_guard(self._client, self.name("lane"), self.name("guard"), pod.lane_image, pod.egress, pod.run_id)
            lane_started.result()
            start_guard(self._client, self.name("guard"))

    def _lane_options(self, pod: Pod) -> dict[str, Any]:
        return {
            "port_bindings": {pod.published[1]: ("127.0.0.1", pod.published[0] or None)} if pod.published else None,
            "mem_limit": pod.memory_bytes,
            "memswap_limit": pod.memory_bytes,
            "device_requests": [device_request(pod.gpus)] if pod.gpus else None,
            "mounts": [
                *(Mount(inside, outside, "bind", read_only=True) for outside, inside in pod.mounts),
                *(Mount(inside, volume, labels={MANAGED: "true"}) for volume, inside in pod.volumes),
            ],
        }

    def _sidecar_network(self) -> dict[str, Any]:
        return {"network_mode": f"container:{self.name('lane')}"}

    def _confinement(self, pod: Pod) -> dict[str, Any]:
        # The shared memory is a ceiling, not a reservation. Data loaders and Chromium outgrow the default.
        return {"init": True, "pids_limit": pod.processes, "shm_size": "16g", **CONFINED}

    def _create(self, role: Role, image: str, pod: Pod, **limits: Any) -> None:
        self._roles.append(role)
        janitor.register(self.name(role))
        host_config = self._api.create_host_config(**self._confinement(pod), **limits)
        visible = ",".join(pod.gpus.visible) if pod.gpus and role == "lane" else ""
        self._api.create_container(
            image,
            name=self.name(role),
            labels={MANAGED: "true", RUN: pod.run_id},
            ports=list(limits.get("port_bindings") or ()),
            environment={"CUDA_VISIBLE_DEVICES": visible} if visible else None,
            host_config=host_config,
            use_config_proxy=False,
        )
