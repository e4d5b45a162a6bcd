"""The launcher for a Docker engine, and the small image for a run whose levels only read the pack's source."""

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
from comfy_test.executors.docker.engine import architecture_of, engine, memory_of
from comfy_test.executors.docker.executor import DockerExecutor, remove_containers, remove_run
from comfy_test.executors.docker.windows import WindowsExecutor
from comfy_test.host.images import stages
from comfy_test.host.images.build import Builder
from comfy_test.host.images.catalogue import ImageRecord
from comfy_test.host.images.chain import chosen_sources
from comfy_test.host.images.choose import Images, describe, inputs_of, lacking
from comfy_test.host.images.debian import debian_image
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.job import run_job, started
from comfy_test.host.launchers.base import TrialResult
from comfy_test.host.launchers.docker.caches import downloads
from comfy_test.host.launchers.docker.caches.layer import Layer, layer_for
from comfy_test.host.launchers.docker.gpu.turns import offer_for, reserve_gpus
from comfy_test.host.launchers.self_check import require_self_check_for
from comfy_test.host.models.folders import index_models
from comfy_test.host.output.recording import start_in
from comfy_test.host.plan.environment import egress_for
from comfy_test.host.request import Request
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.lanes import lanes
from comfy_test.host.settings.sources import BOOTSTRAP
from comfy_test.model.finding import counted
from comfy_test.model.job import Job
from comfy_test.model.lane import lane_named
from comfy_test.model.lock import LockedImages

_BROWSER_BYTES = 2**30


@dataclass(frozen=True)
class StartedLane:
    """A lane that has started, and is waiting for its job."""

    executor: DockerExecutor
    job: Job
    images: Images
    layer: Layer | None


class DockerLauncher:
    """A launcher that runs each lane in containers on a Docker engine."""

    def __init__(self, request: Request) -> None:
        self._model_index, self._jobs = index_models(request.models), request.jobs
        self._lanes = request.lanes

    def check(self) -> None:
        """Raise BrokenError if the engine can't be reached, or has too little memory for --jobs."""
        systems = {lane.image.engine for lane in (lane_named(name, lanes()) for name in self._lanes) if lane.image}
        with engine(systems.pop() if len(systems) == 1 else None) as client:
            memory_of(client, self._jobs)

    def try_out(self, attempt: LaneAttempt) -> TrialResult:
        """Check that the engine has a GPU if the lane needs one, and get and check the lane's images."""
        with engine(attempt.plan.spec.lane.engine) as client:
            if attempt.plan.spec.lane.engine != "windows":
                offer_for(client, attempt.plan.spec, attempt.resolver.request.gpus, attempt.jobs == 1, attempt.journal)
            require_self_check_for(DockerLauncher, attempt, *_images_for(client, attempt))
        return TrialResult()

    def run(self, attempt: LaneAttempt) -> None:
        """Start a lane's containers, run its job, and remove them."""
        with engine(attempt.plan.spec.lane.engine) as client, self.placed(client, attempt) as placed:
            executor, job = placed.executor, placed.job
            run_job(executor, job, attempt.inbox(job), attempt.journal, attempt.folder)
            if keep_alive := attempt.resolver.keep_alive:
                keep_alive.after_levels(executor, job, attempt.journal, attempt.folder)
            attempt.keep_workspace(executor)
            # A CUDA lane keeps its GPU locked until its containers are gone, so it can't be removed later.
            if attempt.resolver.request.remove_in_background and not job.cuda:
                threading.Thread(target=_remove, args=(executor.abandon(),)).start()

    @contextmanager
    def placed(self, client: DockerClient, attempt: LaneAttempt) -> Iterator[StartedLane]:
        """Get a lane its images, caches and GPUs, and yield it while its containers run."""
        resolver, request, journal = attempt.resolver, attempt.resolver.request, attempt.journal
        memory = memory_of(client, attempt.jobs) - _BROWSER_BYTES
        memory = request.memory_bytes or min(memory, request.locked_memory_bytes or memory)
        on_windows = attempt.plan.spec.lane.engine == "windows"
        if on_windows and (resolver.keep_alive or request.gpus):
            raise ConfigError("`docker up`, `docker shell` and --gpus are for Linux engines. Use another lane.")
        offer = None if on_windows else offer_for(client, attempt.plan.spec, request.gpus, attempt.jobs == 1, journal)
        spec, images = _images_for(client, attempt)
        attempt.emit_images(images)
        require_self_check_for(DockerLauncher, attempt, spec, images)
        if request.models:
            journal.step(f"Mounting {counted(len(self._model_index.models), 'file')} of --models, read-only")
        model_index = attempt.with_declared_models(self._model_index)
        job = attempt.job(images, model_index, memory)
        executor = _on_windows(client, job) if on_windows else DockerExecutor(client)
        lane, sidecar = images.locked.lane, images.locked.sidecar
        mounts = tuple((str(outside), inside) for outside, inside in model_index.mounts.items())
        pod = Pod(attempt.run_id, lane.id, sidecar.id if sidecar else None, memory, job.limits.processes, mounts=mounts)
        job, pod, layer = _with_caches(client, attempt, job, replace(pod, egress=egress_for(request)))
        if keep_alive := resolver.keep_alive:
            job, pod = keep_alive.configure(job, pod)
        with reserve_gpus(offer, journal) as gpus:
            journal.step("Starting the lane", kind="lane")
            with started(executor, replace(pod, gpus=gpus)):
                yield StartedLane(executor, job, images, layer)

    def resume(self, folder: Path) -> None:
        """Remove an unfinished lane. It can't resume, as its memory share and GPU lock ended with their process."""
        self.clear(folder)

    def clear(self, folder: Path) -> None:
        """Remove the containers of the run in `folder`."""
        if start := start_in(folder):
            with engine(None) as client:
                remove_run(client, start.run_id)

    def close(self) -> None:
        """Do nothing, because each lane has its own connection."""


def _on_windows(client: DockerClient, job: Job) -> DockerExecutor:
    return WindowsExecutor(client, job.port, job.sidecar.port if job.sidecar else 0, with_gpu=bool(job.cuda))


def _remove(containers: list[str]) -> None:
    try:
        with engine(None) as client:
            remove_containers(client, containers)
    except BrokenError as error:
        logging.getLogger(__name__).warning("%s To clean up: docker rm --force %s", error, " ".join(containers))


def _images_for(client: DockerClient, attempt: LaneAttempt) -> tuple[ImageSpec, Images]:
    resolver, journal = attempt.resolver, attempt.journal
    spec = resolver.spec(attempt.plan.spec, journal)
    if needs_only_python(spec, resolver.job(attempt.plan.job)):
        return spec, static_images(client, spec, resolver.git, journal)
    return spec, resolver.images(client, spec, journal)


def _with_caches(client: DockerClient, attempt: LaneAttempt, job: Job, pod: Pod) -> tuple[Job, Pod, Layer | None]:
    request, layer = attempt.resolver.request, None
    if attempt.plan.spec.lane.system != "linux":
        if request.dependency_layer:
            attempt.journal.step("No dependency layer: only Linux lanes have one")
        return job, pod, None
    owner = downloads.owner_of(request.pack)
    if request.dependency_layer and (layer := layer_for(client, pod, owner, attempt.pack, job, attempt.journal)):
        attempt.journal.emit(layer.used)
        job, pod = job.model_copy(update={"under_layer": layer.packages_under}), replace(pod, lane_image=layer.id)
    # A neighbour is untrusted, and could leave a wheel in the cache for the pack's later runs.
    cached = request.download_cache and "install" in job.levels and not attempt.neighbours
    if cached and downloads.may_download([attempt.pack, *attempt.peers]):
        volume, key = downloads.volume_for(client, owner)
        places = job.places.model_copy(update={"download_cache": downloads.PLACE})
        job = job.model_copy(update={"places": places, "cache_key": key})
        pod = replace(pod, volumes=((volume, downloads.PLACE),))
    return job, pod, layer


def needs_only_python(spec: ImageSpec, job: Job) -> bool:
    """Return whether a job can run in the image without torch and ComfyUI.

    A CUDA lane checks its GPU with torch, a replay restores its pins, and a registry's user may be unable to build.
    """
    is_plain = spec.lane.system == "linux" and not (spec.cuda or job.pins or spec.sources.registry)
    return is_plain and "install" not in job.levels


def static_images(client: DockerClient, spec: ImageSpec, git: Git, journal: Journal) -> Images:
    """Return the image for static checks, which has only Python and the runner. Build it if it is missing."""
    sources, python = spec.sources, spec.python_version
    chain = [stages.base_stage(debian_image(client, python, sources, journal), sources)]
    if sources.base_image == BOOTSTRAP and python != pins().debian_python:
        chain.append(stages.python_stage(chain[-1], python, sources))
    chain.append(stages.static_stage(chain[-1], sources))
    Builder(client, sources, git, journal).ensure(lacking(client, chain))
    record = ImageRecord(
        recipe=stages.recipe(),
        torch_build=spec.torch_build,
        torch=spec.torch_version,
        python=python,
        sources=chosen_sources(sources),
        comfyui_source="",
        comfyui_commit=None,
        comfyui_date=None,
        base=chain[0].tag,
        requirements=chain[-1].tag,
    )
    inputs = inputs_of(spec, record, architecture_of(client))
    return Images(
        LockedImages(lane=describe(client, chain[-1].tag, record.recipe), sidecar=None, inputs=inputs), record
    )
