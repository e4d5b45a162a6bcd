"""Lanes on a Docker engine."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from comfy_test.executors.base import Pod
from comfy_test.executors.docker import DockerExecutor, remove_run
from comfy_test.executors.engine import engine, memory_of
from comfy_test.host.gpu.turns import offer_for, turn_on
from comfy_test.host.models.folders import shelf_of
from comfy_test.host.output.recording import start_in
from comfy_test.host.pod import run_job, started
from comfy_test.host.request import Request
from comfy_test.host.trial import Trial
from comfy_test.model.finding import counted

_KEPT_FOR_THE_BROWSER = 2**30


class DockerSite:
    def __init__(self, request: Request) -> None:
        self._shelf, self._jobs = shelf_of(request.models), request.jobs

    def check(self) -> None:
        with engine() as client:
            memory_of(client, self._jobs)

    def run(self, trial: Trial) -> None:
        world, request, journal = trial.world, trial.world.request, trial.journal
        with engine() as client:
            memory = memory_of(client, trial.jobs) - _KEPT_FOR_THE_BROWSER
            memory = request.memory_bytes or memory
            offer = offer_for(client, trial.plan.wanted, request.gpus, trial.jobs == 1, journal)
            images = world.images(client, world.wanted(trial.plan.wanted, journal), journal)
            trial.tell_images(images)
            if request.models:
                journal.step(f"Mounting {counted(len(self._shelf.models), 'file')} of --models, read-only")
            shelf = trial.with_declared_models(self._shelf)
            job = trial.job(images, shelf, memory)
            executor, lane, sidecar = DockerExecutor(client), images.locked.lane, images.locked.sidecar
            mounts = tuple((str(outside), inside) for outside, inside in shelf.mounts.items())
            pod = Pod(trial.run_id, lane.id, sidecar.id if sidecar else None, memory, mounts=mounts)
            if stay := world.stay:
                job, pod = stay.arrange(job, pod)
            with turn_on(offer, journal) as gpus:
                journal.step("Starting the lane")
                with started(executor, replace(pod, gpus=gpus)):
                    run_job(executor, job, trial.inbox(job), journal, trial.folder)
                    if stay:
                        stay.use(executor, job, journal, trial.folder)
                    trial.keep_workspace(executor)

    def take_up(self, folder: Path) -> None:
        """Never: the lane's share of memory and its turn on a GPU ended with the process that held them."""
        self.clear(folder)

    def clear(self, folder: Path) -> None:
        if start := start_in(folder):
            with engine() as client:
                remove_run(client, start.run_id)

    def close(self) -> None:
        """Each lane has its own connection."""
