"""The detection of an engine's GPUs, and of the way to attach them. Only starting a container shows what works."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
import tarfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from docker import DockerClient
from docker.errors import APIError, NotFound

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Gpus, Route
from comfy_test.executors.docker.engine import MANAGED, architecture_of
from comfy_test.executors.docker.executor import device_request
from comfy_test.host.io.containers import temporary_container
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.launchers.docker.gpu.cards import QUERY, Card, cards_in, with_slices

_NVIDIA = "0x10de"
_ANSWER_SECONDS = 60
_NO_ROUTE = re.compile(
    r'could not select device driver|unresolvable CDI|GPU vendor|"nvidia-container-[\w-]+": exec', re.I
)
_NO_DRIVER = re.compile(r"nvidia-container-cli: initialization error: (.*)", re.I)
_NO_PROGRAM = re.compile(r"nvidia-smi.*(not found|no such file)", re.I)
_TOOLKIT = (
    "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker"
)
_CDI = "For Podman or a rootless engine, use CDI: `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."


class NoGpuError(BrokenError):
    """The engine can't attach a GPU to a container."""

    def __init__(self, lacks: str, message: str) -> None:
        super().__init__(message)
        self.lacks = lacks
        """The missing part: `GPU`, `driver` or `toolkit`."""


@dataclass(frozen=True)
class Passthrough:
    """An engine's GPUs, and the way in which it attaches them."""

    route: Route
    cards: tuple[Card, ...]
    naming: Literal["number", "uuid"] | None
    """How the engine names a card, or None if it knows only `all`, as with CDI on WSL."""

    def of(self, cards: Sequence[Card]) -> Gpus:
        """Return the GPU request that gives a lane these cards."""
        if self.naming:
            return Gpus(self.route, tuple(getattr(card, self.naming) for card in cards))
        return Gpus(self.route, visible=tuple(card.uuid for card in cards) if len(cards) < len(self.cards) else ())


def find_passthrough(client: DockerClient, image: str | None, fetch: Callable[[], str]) -> Passthrough:
    """Return the engine's GPUs by running nvidia-smi in `image`, or raise NoGpuError.

    If there is no image yet, one is fetched, but only after the engine has accepted a GPU request.
    """
    if image is None:
        require_a_route(client)
    _require_amd64(client)
    image = image or fetch()
    answers = []
    for route in _routes(client):
        answers.append(_ask(client, image, Gpus(route)))
        if cards := cards_in(answers[-1]):
            if any(card.is_divided for card in cards):
                cards = with_slices(cards, _ask(client, image, Gpus(route), ["-L"]))
            return _as_named(client, image, route, cards)
    raise explain(answers, _this_machine(client))


def _as_named(client: DockerClient, image: str, route: Route, cards: tuple[Card, ...]) -> Passthrough:
    """Find how the engine names cards, by making a lane's request. CDI's names depend on the toolkit's setup."""
    whole = [card for card in cards if not card.is_divided]
    by_uuid, by_number = Passthrough(route, cards, "uuid"), Passthrough(route, cards, "number")
    for way in (by_number, by_uuid) if route == "cdi" else (by_uuid,):
        if cards_in(_ask(client, image, way.of(whole))):
            return way
    return Passthrough(route, cards, None)


def require_a_route(client: DockerClient) -> None:
    """Raise NoGpuError if the engine refuses every GPU request. No image is downloaded.

    Nothing can run in the empty image that this uses, but the engine refuses a GPU before it tries.
    """
    _require_amd64(client)
    with _empty_image(client) as image:
        answers = [_ask(client, image, Gpus(route)) for route in _routes(client)]
    if all(_NO_ROUTE.search(answer) or _NO_DRIVER.search(answer) for answer in answers):
        raise explain(answers, _this_machine(client))


@dataclass(frozen=True)
class Machine:
    """Whether this machine has an NVIDIA card and a driver."""

    has_card: bool
    has_driver: bool


def explain(answers: Sequence[str], machine: Machine | None) -> NoGpuError:
    """Return the error that explains the engine's answers. `machine` is given only if the engine runs on this one."""
    reply = next((answer for answer in answers if not _NO_ROUTE.search(answer)), None)
    if machine and not machine.has_card and (reply is None or _NO_DRIVER.search(reply)):
        return NoGpuError("GPU", "This machine has no NVIDIA GPU. Use a CPU lane, or set DOCKER_HOST to one that has.")
    if machine and machine.has_card and not machine.has_driver:
        return NoGpuError("driver", "This machine has an NVIDIA GPU, but no NVIDIA driver is loaded. Install it.")
    if reply is None:
        doubt = "the NVIDIA driver is there, but not the toolkit" if machine else "it has no GPU, or no toolkit"
        return NoGpuError("toolkit", f"The Docker engine can't attach a GPU: {doubt}. {_TOOLKIT}. {_CDI}")
    if _NO_PROGRAM.search(reply):
        return NoGpuError("toolkit", f"The engine took the request for a GPU and attached nothing. {_CDI}")
    if "not a valid field" in reply:
        return NoGpuError("driver", "The NVIDIA driver is too old to report a card's compute capability. Update it.")
    cause = match[1] if (match := _NO_DRIVER.search(reply)) else " ".join(reply.split())
    advice = "Check that `nvidia-smi` works on the engine's machine; after a driver update, restart it."
    return NoGpuError("driver", f"No GPU answers in a container: {cause[-300:].rstrip('.')}. {advice}")


def _require_amd64(client: DockerClient) -> None:
    if (architecture := architecture_of(client)) != "amd64":
        raise NoGpuError("GPU", f"CUDA lanes are for amd64, and this engine is {architecture}. Use a CPU lane.")


def _routes(client: DockerClient) -> tuple[Route, ...]:
    found = client.info().get("DiscoveredDevices") or ()
    has_cdi = any(device.get("ID", "").startswith("nvidia.com/gpu") for device in found)
    return ("cdi", "nvidia") if has_cdi else ("nvidia", "cdi")


def _ask(client: DockerClient, image: str, gpus: Gpus, question: Sequence[str] = QUERY) -> str:
    """Run nvidia-smi in a container, and return its output or the engine's error."""
    limits = {"cap_drop": ["ALL"], "network_mode": "none", "device_requests": [device_request(gpus)]}
    with ExitStack() as held:
        try:
            name = held.enter_context(
                temporary_container(client, "gpu", image, question, limits, entrypoint=["nvidia-smi"])
            )
            with uninterrupted():
                client.api.start(name)
            client.api.wait(name, timeout=_ANSWER_SECONDS)
            return client.api.logs(name).decode(errors="replace")
        except APIError as error:
            return str(error.explanation)


@contextmanager
def _empty_image(client: DockerClient) -> Iterator[str]:
    tag, archive = f"{uuid.uuid4().hex[:8]}-empty", io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(tag))
    try:
        with uninterrupted():
            labels = [f"LABEL {MANAGED}=true"]
            client.api.import_image_from_data(archive.getvalue(), "comfy-test/temporary", tag, changes=labels)
        yield f"comfy-test/temporary:{tag}"
    finally:
        with uninterrupted(), suppress(NotFound):
            client.api.remove_image(f"comfy-test/temporary:{tag}")


def _this_machine(client: DockerClient) -> Machine | None:
    """Return what this machine has, or None if the engine runs on another or a virtual machine."""
    if sys.platform != "linux" or client.info().get("Name") != os.uname().nodename:
        return None
    # WSL has /dev/dxg in place of the driver's file.
    has_driver = Path("/proc/driver/nvidia/version").exists() or Path("/dev/dxg").exists()
    vendors = (file.read_text("ascii").strip() for file in Path("/sys/bus/pci/devices").glob("*/vendor"))
    return Machine(has_driver or _NVIDIA in vendors or bool(shutil.which("nvidia-smi")), has_driver)
