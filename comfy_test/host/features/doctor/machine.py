"""The checks of the engine, its disk and its GPUs, and the type of a check's result."""

from __future__ import annotations

import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from docker import DockerClient

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import WRONG_ENGINE, architecture_of, disk_factor, engine, memory_of
from comfy_test.host.images.build import free_gb
from comfy_test.host.images.catalogue import local_images
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.journal import Journal
from comfy_test.host.launchers.docker.gpu.cards import card_fault, driver_fault, usable
from comfy_test.host.launchers.docker.gpu.passthrough import NoGpuError, Passthrough, find_passthrough, require_a_route
from comfy_test.host.launchers.docker.gpu.turns import any_image, passthrough_for
from comfy_test.host.settings.data import CudaBuild, pins
from comfy_test.host.settings.sources import Sources
from comfy_test.model.finding import size_text
from comfy_test.model.lane import Lane

_GPU_CHECKS = ("GPU", "driver", "toolkit")


def describe_engine(client: DockerClient) -> str:
    """Return the engine's version, architecture and memory as text."""
    memory, version = memory_of(client), client.version()["Version"]
    return f"Docker {version} on {architecture_of(client)}, with {size_text(memory)} of memory"


def check_disk(client: DockerClient, spec: Sequence[ImageSpec]) -> Check:
    """Check that the engine has enough free disk space to build these images."""
    root = Path(client.info().get("DockerRootDir") or "")
    if image := any_image(client, spec[0]):
        free = free_gb(client, image)
    elif root.is_absolute() and root.exists():
        free = shutil.disk_usage(root).free / 1e9
    else:
        return Check("disk", "unchecked", "The engine has no image to measure it from yet. Each build checks it.")
    records = [image.record for image in local_images(client)]
    sizes, have = pins().sizes, {(each.torch_build, torch) for each in records for torch in (each.torch, LATEST)}
    lacking = {(each.torch_build, each.torch_version) for each in spec} - have
    torches = [sizes["torch" if build == "cpu" else "torch_with_cuda"] for build, _ in lacking]
    rest = sum(sizes[kind] for kind in ("base", "requirements", "lane", "sidecar"))
    needed = (sum(torches) + rest * max(1, len(torches))) * disk_factor(client) + max(torches, default=0)
    if free < needed:
        fix = "Run `comfy-test docker prune`, or give the engine a larger disk."
        return Check("disk", "failed", f"{free:.1f} GB are free, and building takes about {needed:.0f} GB. {fix}")
    return Check("disk", "ok", f"{free:.0f} GB are free")


def check_gpus(client: DockerClient, spec: ImageSpec, builds: Sequence[CudaBuild]) -> Iterator[Check]:
    """Yield the checks of the GPU, its driver and the container toolkit for these CUDA builds."""
    try:
        found = passthrough_for(client, spec, Journal(io.StringIO()))
    except BrokenError as error:
        lacks = error.lacks if isinstance(error, NoGpuError) else "GPU"
        for name in _GPU_CHECKS:
            yield Check(name, "failed", str(error), True) if name == lacks else Check(name, "unchecked", "", True)
        return
    cards, driver = found.cards, found.cards[0].driver
    too_old = (card_fault(cards[0], build) for build in builds if all(card_fault(card, build) for card in cards))
    faults = {
        "GPU": next(too_old, None),
        "driver": next(filter(None, (driver_fault(cards[0], b) for b in builds)), None),
    }
    route = "by CDI" if found.route == "cdi" else "by the NVIDIA Container Toolkit"
    for name, seen in zip(_GPU_CHECKS, (", ".join(map(str, cards)), driver, f"GPUs are attached {route}"), strict=True):
        yield Check(name, "failed" if faults.get(name) else "ok", faults.get(name) or seen, True)


def obstacles(lanes: Sequence[Lane], sources: Sources) -> dict[str, str | None]:
    """Return why each lane with an image can't run here, or None if it can. Nothing is downloaded."""
    spec = {lane.id: ImageSpec(lane.image, sources) for lane in lanes if lane.image}
    try:
        with engine(None) as client:
            memory_of(client)
            system = client.info().get("OSType")
            found: dict[str, str | None] = {
                name: None if each.lane.engine == system else WRONG_ENGINE[each.lane.engine]
                for name, each in spec.items()
            }
            if system == "linux":
                on_gpu = _gpu_obstacle(client, next(iter(spec.values())))
                found |= {name: on_gpu(each.cuda) for name, each in spec.items() if each.cuda and not found[name]}
            return found
    except BrokenError as error:
        return dict.fromkeys(spec, str(error))


def _gpu_obstacle(client: DockerClient, spec: ImageSpec) -> Callable[[CudaBuild], str | None]:
    found: Passthrough | None = None
    try:
        if image := any_image(client, spec):
            found = find_passthrough(client, image, lambda: image)
        else:
            require_a_route(client)
    except NoGpuError as error:
        cause = str(error)
        return lambda _: cause

    def obstacle(build: CudaBuild) -> str | None:
        try:
            if found:
                usable(found.cards, build)
        except BrokenError as error:
            return str(error)
        return None

    return obstacle


@dataclass(frozen=True)
class Check:
    """The result of one check of the machine."""

    name: str
    status: Literal["ok", "failed", "unchecked"]
    detail: str
    """What the check found. For a failure, this is the cause and the fix."""
    cuda_only: bool = False


def run_check(name: str, look: Callable[[], str]) -> Check:
    """Call `look`, and return its text as a passed check or its error as a failed check."""
    try:
        return Check(name, "ok", look())
    except (BrokenError, ConfigError) as error:
        return Check(name, "failed", str(error))
