"""The engine, its disk and its GPUs."""

from __future__ import annotations

import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import BrokenError
from comfy_test.executors.engine import WRONG_ENGINE, architecture_of, disk_factor, engine, memory_of
from comfy_test.host.data import CudaBuild, pins
from comfy_test.host.doctor.check import Check
from comfy_test.host.gpu.cards import card_fault, driver_fault, usable
from comfy_test.host.gpu.passthrough import NoGpuError, Passthrough, find_passthrough, require_a_route
from comfy_test.host.gpu.turns import any_image, passthrough_for
from comfy_test.host.images.build import free_gb
from comfy_test.host.images.catalogue import local_images
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal
from comfy_test.host.sources import Sources
from comfy_test.model.finding import size_text
from comfy_test.model.lane import Lane

_GPU_CHECKS = ("GPU", "driver", "toolkit")


def describe_engine(client: DockerClient) -> str:
    memory, version = memory_of(client), client.version()["Version"]
    return f"Docker {version} on {architecture_of(client)}, with {size_text(memory)} of memory"


def check_disk(client: DockerClient, wanted: Sequence[Wanted]) -> Check:
    root = Path(client.info().get("DockerRootDir") or "")
    if image := any_image(client, wanted[0]):
        free = free_gb(client, image)
    elif root.is_absolute() and root.exists():
        free = shutil.disk_usage(root).free / 1e9
    else:
        return Check("disk", "unchecked", "The engine has no image to ask in yet. It is checked before each build.")
    records = [image.record for image in local_images(client)]
    sizes, have = pins().sizes, {(each.torch_build, torch) for each in records for torch in (each.torch, LATEST)}
    lacking = {(each.torch_build, each.torch_version) for each in wanted} - have
    torches = [sizes["torch" if build == "cpu" else "torch_with_cuda"] for build, _ in lacking]
    rest = sum(sizes[kind] for kind in ("base", "requirements", "lane", "sidecar"))
    needed = (sum(torches) + rest * max(1, len(torches))) * disk_factor(client) + max(torches, default=0)
    if free < needed:
        fix = "Run `comfy-test docker prune`, or give the engine a larger disk."
        return Check("disk", "failed", f"{free:.1f} GB are free, and building takes about {needed:.0f} GB. {fix}")
    return Check("disk", "ok", f"{free:.0f} GB are free")


def check_gpus(client: DockerClient, wanted: Wanted, builds: Sequence[CudaBuild]) -> Iterator[Check]:
    try:
        found = passthrough_for(client, wanted, Journal(io.StringIO()))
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
    """For each lane that has an image, why it can't run here. Nothing is fetched to find out."""
    wanted = {lane.id: Wanted(lane.image, sources) for lane in lanes if lane.image}
    try:
        with engine(None) as client:
            memory_of(client)
            system = client.info().get("OSType")
            found: dict[str, str | None] = {
                name: None if each.lane.engine == system else WRONG_ENGINE[each.lane.engine]
                for name, each in wanted.items()
            }
            if system == "linux":
                on_gpu = _gpu_obstacle(client, next(iter(wanted.values())))
                found |= {name: on_gpu(each.cuda) for name, each in wanted.items() if each.cuda and not found[name]}
            return found
    except BrokenError as error:
        return dict.fromkeys(wanted, str(error))


def _gpu_obstacle(client: DockerClient, wanted: Wanted) -> Callable[[CudaBuild], str | None]:
    found: Passthrough | None = None
    try:
        if image := any_image(client, wanted):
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
