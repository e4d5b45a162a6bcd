"""The Docker executor where the lane and the sidecar each have a network of their own, as on a Windows engine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from docker import DockerClient
from docker.types import Mount

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Pod, Role
from comfy_test.executors.docker.executor import DockerExecutor

_PYTHON = "/opt/comfy-test/venv/bin/python"
_WINDOWS_PYTHON = r"C:\opt\comfy-test\venv\Scripts\python.exe"
_DISPLAY_ADAPTERS = "class/5B45201D-F2F2-4F3B-85BB-30FF1F953599"
_SIDECAR_START_SECONDS = 120


class RelayedExecutor(DockerExecutor):
    """A Docker executor that runs a relay in each container, to forward ComfyUI's port and the sidecar's port.

    Both programs still find each other on 127.0.0.1.
    """

    _has_guard = False  # A guard needs Linux, and one network namespace for both containers.

    def __init__(self, client: DockerClient, lane_port: int, sidecar_port: int) -> None:
        super().__init__(client)
        self._ports: dict[Role, int] = {"lane": lane_port, "sidecar": sidecar_port}

    def start(self, pod: Pod) -> None:
        """Start the pod, and then a relay in the lane and in the sidecar."""
        super().start(pod)
        if pod.sidecar_image:
            self._relay("lane", "sidecar", 0)
            self._relay("sidecar", "lane", _SIDECAR_START_SECONDS)

    def cut_network(self) -> str | None:
        """Return the reason why this engine can't disconnect the lane."""
        return "on this engine the browser reaches the lane over the network"

    def _sidecar_network(self) -> dict[str, Any]:
        return {}

    def _command(self, command: Sequence[str]) -> list[str]:
        return list(command)

    def _relay(self, role: Role, other: Role, timeout: int) -> None:
        networks = self._api.inspect_container(self.name(other))["NetworkSettings"]["Networks"].values()
        if not (address := next(filter(None, (network["IPAddress"] for network in networks)), None)):
            raise BrokenError(f"The engine gave the {other} container no address. Check its default network.")
        text = Path(__file__).with_name("relay.py").read_text("utf-8")
        arguments = map(str, (address, self._ports[role], self._ports[other], timeout))
        created = self._api.exec_create(self.name(role), self._command([_PYTHON, "-I", "-S", "-c", text, *arguments]))
        self._api.exec_start(created["Id"], detach=True)


class WindowsExecutor(RelayedExecutor):
    """The executor for a Docker engine that runs Windows containers."""

    def __init__(self, client: DockerClient, lane_port: int, sidecar_port: int, with_gpu: bool) -> None:
        super().__init__(client, lane_port, sidecar_port)
        self._with_gpu = with_gpu

    def start(self, pod: Pod) -> None:
        """Start the pod, and make the GPU's driver available in the lane if it has a GPU."""
        super().start(pod)
        if self._with_gpu:  # If the script finds no driver, the lane's own check of the GPU says so.
            command = [_WINDOWS_PYTHON, "-I", r"C:\opt\comfy-test\expose_gpu.py"]
            self._api.exec_start(self._api.exec_create(self.name("lane"), command, user="ContainerAdministrator")["Id"])

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Run a command in a container, with Python's Linux path replaced by its Windows path."""
        return super().exec(role, self._command(command))

    def _command(self, command: Sequence[str]) -> list[str]:
        return [_WINDOWS_PYTHON if word == _PYTHON else word for word in command]

    def _lane_options(self, pod: Pod) -> dict[str, Any]:
        gpu = {"PathOnHost": _DISPLAY_ADAPTERS, "PathInContainer": "", "CgroupPermissions": ""}
        return {
            "mem_limit": pod.memory_bytes,
            "mounts": [Mount(f"C:{inside}", outside, "bind", read_only=True) for outside, inside in pod.mounts],
            "devices": [gpu] if self._with_gpu else [],
        }

    def _confinement(self, pod: Pod) -> dict[str, Any]:
        """Choose process isolation, because under Hyper-V no file can be copied in and no GPU can be attached.

        A Windows container has no limit on processes or swap.
        """
        return {"isolation": "process"}
