"""Lanes on a Docker engine."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.base import Pod
from comfy_test.executors.docker import DockerExecutor, remove_containers, remove_run
from comfy_test.executors.engine import engine, memory_of
from comfy_test.executors.windows import WindowsExecutor
from comfy_test.host.caches import downloads
from comfy_test.host.caches.layer import Layer, layer_for
from comfy_test.host.egress import egress_for
from comfy_test.host.gpu.turns import offer_for, turn_on
from comfy_test.host.images.choose import Images
from comfy_test.host.images.static import needs_only_python, static_images
from comfy_test.host.lanes import lanes
from comfy_test.host.models.folders import shelf_of
from comfy_test.host.output.recording import start_in
from comfy_test.host.pod import run_job, started
from comfy_test.host.request import Request
from comfy_test.host.self_check import check_trial
from comfy_test.host.trial import Trial
from comfy_test.model.finding import counted
from comfy_test.model.job import Job
from comfy_test.model.lane import lane_named

_KEPT_FOR_THE_BROWSER = 2**30


@dataclass(frozen=True)
class Placed:
    """A lane that has started, and waits for this job."""

    executor: DockerExecutor
    job: Job
    images: Images
    layer: Layer | None


class DockerSite:
    def __init__(self, request: Request) -> None:
        self._shelf, self._jobs = shelf_of(request.models), request.jobs
        self._lanes = request.lanes

    def check(self) -> None:
        systems = {lane.image.engine for lane in (lane_named(name, lanes()) for name in self._lanes) if lane.image}
        with engine(systems.pop() if len(systems) == 1 else None) as client:
            memory_of(client, self._jobs)

    def run(self, trial: Trial) -> None:
        with engine(trial.plan.wanted.lane.engine) as client, self.placed(client, trial) as placed:
            executor, job = placed.executor, placed.job
            run_job(executor, job, trial.inbox(job), trial.journal, trial.folder)
            if stay := trial.world.stay:
                stay.use(executor, job, trial.journal, trial.folder)
            trial.keep_workspace(executor)
            if trial.world.request.remove_meanwhile and not job.cuda:  # A GPU's turn lasts until its lane is gone.
                threading.Thread(target=_remove, args=(executor.abandon(),)).start()

    @contextmanager
    def placed(self, client: DockerClient, trial: Trial) -> Iterator[Placed]:
        world, request, journal = trial.world, trial.world.request, trial.journal
        memory = memory_of(client, trial.jobs) - _KEPT_FOR_THE_BROWSER
        memory = request.memory_bytes or min(memory, request.locked_memory_bytes or memory)
        on_windows = trial.plan.wanted.lane.engine == "windows"
        if on_windows and (world.stay or request.gpus):
            raise ConfigError("`docker up`, `docker shell` and --gpus are for Linux engines. Use another lane.")
        offer = None if on_windows else offer_for(client, trial.plan.wanted, request.gpus, trial.jobs == 1, journal)
        wanted = world.wanted(trial.plan.wanted, journal)
        if needs_only_python(wanted, world.job(trial.plan.job)):
            images = static_images(client, wanted, world.git, journal)
        else:
            images = world.images(client, wanted, journal)
        trial.tell_images(images)
        check_trial(DockerSite, trial, wanted, images)
        if request.models:
            journal.step(f"Mounting {counted(len(self._shelf.models), 'file')} of --models, read-only")
        shelf = trial.with_declared_models(self._shelf)
        job = trial.job(images, shelf, memory)
        executor = _on_windows(client, job) if on_windows else DockerExecutor(client)
        lane, sidecar = images.locked.lane, images.locked.sidecar
        mounts = tuple((str(outside), inside) for outside, inside in shelf.mounts.items())
        pod = Pod(trial.run_id, lane.id, sidecar.id if sidecar else None, memory, job.limits.processes, mounts=mounts)
        job, pod, layer = _with_caches(client, trial, job, replace(pod, egress=egress_for(request)))
        if stay := world.stay:
            job, pod = stay.arrange(job, pod)
        with turn_on(offer, journal) as gpus:
            journal.step("Starting the lane", kind="lane")
            with started(executor, replace(pod, gpus=gpus)):
                yield Placed(executor, job, images, layer)

    def take_up(self, folder: Path) -> None:
        """Never: the lane's share of memory and its turn on a GPU ended with the process that held them."""
        self.clear(folder)

    def clear(self, folder: Path) -> None:
        if start := start_in(folder):
            with engine(None) as client:
                remove_run(client, start.run_id)

    def close(self) -> None:
        """Each lane has its own connection."""


def _on_windows(client: DockerClient, job: Job) -> DockerExecutor:
    return WindowsExecutor(client, job.port, job.sidecar.port if job.sidecar else 0, with_gpu=bool(job.cuda))


def _remove(containers: list[str]) -> None:
    try:
        with engine(None) as client:
            remove_containers(client, containers)
    except BrokenError as error:
        logging.getLogger(__name__).warning("%s To clean up: docker rm --force %s", error, " ".join(containers))


def _with_caches(client: DockerClient, trial: Trial, job: Job, pod: Pod) -> tuple[Job, Pod, Layer | None]:
    request, layer = trial.world.request, None
    if trial.plan.wanted.lane.system != "linux":
        if request.dependency_layer:
            trial.journal.step("No dependency layer: only Linux lanes have one")
        return job, pod, None
    owner = downloads.owner_of(request.pack)
    if request.dependency_layer and (layer := layer_for(client, pod, owner, trial.pack, job, trial.journal)):
        trial.journal.emit(layer.used)
        job, pod = job.model_copy(update={"under_layer": layer.packages_under}), replace(pod, lane_image=layer.id)
    # A neighbour is a stranger's, and could leave a wheel there for the pack's later runs.
    cached = request.download_cache and "install" in job.levels and not trial.neighbours
    if cached and downloads.may_download([trial.pack, *trial.peers]):
        volume, key = downloads.volume_for(client, owner)
        places = job.places.model_copy(update={"download_cache": downloads.PLACE})
        job = job.model_copy(update={"places": places, "cache_key": key})
        pod = replace(pod, volumes=((volume, downloads.PLACE),))
    return job, pod, layer
