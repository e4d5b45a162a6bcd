"""The interface that every executor implements. tests/contract checks each executor against it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import IO, Literal, Protocol

Role = Literal["lane", "sidecar", "guard"]
Route = Literal["nvidia", "cdi"]
DRIVER_CAPABILITIES = ("compute", "utility", "video", "graphics")
"""By default NVIDIA's toolkit gives only the first two, and so no NVENC and no EGL."""


@dataclass(frozen=True)
class Gpus:
    """The GPUs that a lane gets, and how the engine attaches them."""

    route: Route
    devices: tuple[str, ...] = ()
    """The devices to attach. An empty tuple means all of them."""
    visible: tuple[str, ...] = ()
    """The UUIDs of the chosen GPUs. CUDA is limited to these when the engine can only attach every GPU."""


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
        """Return these settings as the JSON that guard.py reads."""
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Pod:
    """The containers of one lane: the lane itself and an optional sidecar, which share 127.0.0.1.

    Each container runs its image's own command.
    """

    run_id: str
    lane_image: str
    sidecar_image: str | None
    memory_bytes: int
    processes: int = 4096
    published: tuple[int, int] | None = None
    """A port of the host's loopback (0 for any), and the lane's port that it leads to."""
    gpus: Gpus | None = None
    mounts: tuple[tuple[str, str], ...] = ()
    """Read-only mounts for the lane alone. Each is a path on the host, and its path in the lane."""
    volumes: tuple[tuple[str, str], ...] = ()
    """Docker volumes for the lane alone, which outlive it. Each is a volume's name, and its path in the lane."""
    egress: Egress = Egress()


@dataclass(frozen=True)
class State:
    """Whether a container is running, and how it ended if it is not."""

    running: bool
    exit_code: int | None = None
    out_of_memory: bool = False
    last_output: str = ""


class Executor(Protocol):
    """The interface for starting a pod, running commands in it, and copying files to and from it."""

    def start(self, pod: Pod) -> None:
        """Create and start the pod's containers."""

    def put(self, role: Role, folder: str, archive: IO[bytes]) -> None:
        """Unpack a tar archive into an existing folder of a container."""

    def get(self, role: Role, path: str) -> Iterator[bytes]:
        """Return a tar archive of a file or folder, under its own name. Raise FileNotFoundError if it is missing."""

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Run a command in a container, and yield its standard output as it arrives.

        The output ends when the command, the container or the connection ends.
        """

    def state(self, role: Role) -> State:
        """Return whether a container is running, and how it ended if it is not."""

    def cut_network(self) -> str | None:
        """Disconnect the pod from all but its loopback. Return None, or the reason why that is not confirmed."""

    def restore_network(self) -> str | None:
        """Connect the pod to the network again. Return None, or the reason why that failed."""

    def stop(self) -> None:
        """Remove everything that `start` created, even if it failed partway. It is safe to call this twice."""
