"""What every executor does. tests/contract holds each of them to it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import IO, Literal, Protocol

Role = Literal["lane", "sidecar", "guard"]
Route = Literal["nvidia", "cdi"]
DRIVER_CAPABILITIES = ("compute", "utility", "video", "graphics")
"""Unasked, NVIDIA's toolkit gives only the first two, and so no NVENC and no EGL."""


@dataclass(frozen=True)
class Gpus:
    route: Route
    devices: tuple[str, ...] = ()
    """None named means all."""
    visible: tuple[str, ...] = ()
    """The UUIDs of those that CUDA may use, where the engine can only attach all."""


@dataclass(frozen=True)
class Egress:
    """What a lane may reach besides public addresses. guard.py enforces it."""

    allowed: tuple[tuple[str, int], ...] = ()
    """Each is a name, an address or a network, with a port or with 0 for all ports."""
    denied: tuple[str, ...] = ()
    """These networks count as private too."""
    proxies: tuple[tuple[int, str], ...] = field(default=(), repr=False)
    """Each is a port of the lane's loopback, and the URL of the proxy that it leads to, with its login."""
    firewall: bool = True

    def as_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Pod:
    """A lane and perhaps a sidecar, which share 127.0.0.1. Each runs its image's own command."""

    run_id: str
    lane_image: str
    sidecar_image: str | None
    memory_bytes: int
    processes: int = 4096
    published: tuple[int, int] | None = None
    """A port of the host's loopback (0 for any), and the lane's port that it leads to."""
    gpus: Gpus | None = None
    mounts: tuple[tuple[str, str], ...] = ()
    """For the lane alone, and read-only: a path of the host's, and where it appears."""
    volumes: tuple[tuple[str, str], ...] = ()
    """For the lane alone, on Docker: a volume that outlives it, and where it appears."""
    egress: Egress = Egress()


@dataclass(frozen=True)
class State:
    running: bool
    exit_code: int | None = None
    out_of_memory: bool = False
    last_output: str = ""


class Executor(Protocol):
    def start(self, pod: Pod) -> None: ...

    def put(self, role: Role, folder: str, archive: IO[bytes]) -> None:
        """Unpacks a tar archive into a folder that exists."""

    def get(self, role: Role, path: str) -> Iterator[bytes]:
        """A tar archive of a file or folder, under its own name. Raises FileNotFoundError if there is none."""

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Standard output as it comes. It ends when the command, the container or the connection does."""

    def state(self, role: Role) -> State: ...

    def cut_network(self) -> str | None:
        """Leaves the pod only its loopback. Returns why that is not seen to be so, if it isn't."""

    def restore_network(self) -> str | None:
        """Returns why it has not come back, if it hasn't."""

    def stop(self) -> None:
        """Removes all that `start` made, however far that got. May be called twice."""
