"""The main job, as named steps."""

from __future__ import annotations

import shutil
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from functools import partial
from importlib.metadata import version
from pathlib import Path

from comfy_test.errors import (
    EXIT_BROKEN,
    EXIT_FAILED,
    EXIT_INTERRUPTED,
    EXIT_PASSED,
    BrokenError,
    ConfigError,
)
from comfy_test.executors.base import Pod
from comfy_test.executors.docker import DockerExecutor
from comfy_test.executors.engine import engine, memory_of
from comfy_test.host.delivery import for_lane
from comfy_test.host.gpu.turns import offer_for, turn_on
from comfy_test.host.images.choose import Images
from comfy_test.host.journal import Journal, Listener
from comfy_test.host.models.folders import Shelf, shelf_of
from comfy_test.host.models.supply import supply
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import LaneRun, recorded
from comfy_test.host.output.reports import write_run_page
from comfy_test.host.pack.checkout import Checkout, name_in, url_of
from comfy_test.host.pack.config import CONFIG_NAME, PackConfig, levels_in, read_config
from comfy_test.host.pack.kept import keep, locked
from comfy_test.host.pack.routes import delivered
from comfy_test.host.pack.wheels import keep_wheels, wheels_in
from comfy_test.host.parallel import run_all
from comfy_test.host.plan import Plan, plan_run, secrets_of
from comfy_test.host.pod import keep_workspace, run_job, started
from comfy_test.host.request import Request
from comfy_test.host.settings import workspaces_folder
from comfy_test.host.signals import interruptible
from comfy_test.host.variants import lanes_of
from comfy_test.host.world import World
from comfy_test.model.event import Found, ImagesChosen, RunPlanned, RunStarted
from comfy_test.model.finding import counted

_KEPT_FOR_THE_BROWSER = 2**30


def run_on_docker(
    request: Request, listeners: Iterable[Listener] = (), world_of: Callable[[Request, Path], World] = World
) -> list[LaneRun]:
    """Runs the lanes. Wrong usage raises ConfigError; all else ends in results."""
    with interruptible(), tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as scratch:
        world = world_of(request, Path(scratch))
        request = world.request
        lanes_of(request)
        shelf = shelf_of(request.models)
        try:
            pack = world.pack()
        except BrokenError as error:
            return _never_started(request, error, list(listeners))
        config = read_config(pack.root, pack.source.files, request.config)
        plans = plan_run(request, pack, config, world.git)
        if world.stay and len(plans) > 1:
            raise ConfigError(f"That is {len(plans)} lanes. Name one lane, and one of each version and route.")
        folder = claim_run_folder(request.logs, pack.name, request.branch or pack.branch, datetime.now())
        jobs = min(request.jobs, len(plans))
        run = _Run(request, world, pack, config, shelf, jobs, folder, list(listeners))
        done = run_all([partial(run.lane, plan) for plan in plans], jobs)
        write_run_page(folder)
        return done


def exit_code(runs: Iterable[LaneRun]) -> int:
    results = [run.results for run in runs]
    if any(result.interrupted for result in results):
        return EXIT_INTERRUPTED
    verdicts = {result.verdict for result in results}
    return EXIT_FAILED if "failed" in verdicts else EXIT_BROKEN if "broken" in verdicts else EXIT_PASSED


@dataclass(frozen=True)
class _Run:
    request: Request
    world: World
    pack: Checkout
    config: PackConfig
    shelf: Shelf
    jobs: int
    folder: Path
    listeners: list[Listener]
    _cloning: threading.Lock = field(default_factory=threading.Lock)

    def lane(self, plan: Plan) -> LaneRun:
        start = _start(self.request, self.pack.name, plan.name, plan.lane.platform).model_copy(
            update={
                "install_as": plan.job.install_as,
                "commit_hash": self.pack.commit,
                "dirty": self.pack.dirty,
                "strict": plan.job.config.strict,
                "levels": plan.job.levels,
                "dropped_levels": plan.dropped_levels,
                "workflows": tuple(workflow.name for workflow in plan.job.workflows),
                "replay": ("comfy-test", "rerun", "."),
            }
        )
        steps = partial(self._steps, plan, start.run_id)
        run = recorded(self.folder / plan.name, start, steps, secrets_of(self.request, self.config), self.listeners)
        keep_wheels(self.request.local_wheels, run.results.provenance.packages, run.folder)
        return run

    def _steps(self, plan: Plan, run_id: str, journal: Journal) -> None:
        self.world.begin(journal)
        try:
            self._run_in_pod(plan, run_id, journal)
        finally:
            self.world.conclude(journal, self.folder / plan.name)

    def _run_in_pod(self, plan: Plan, run_id: str, journal: Journal) -> None:
        folder = self.folder / plan.name
        pack = self._keep_inputs(plan, folder, journal)
        with engine() as client:
            share = memory_of(client, self.jobs)
            offer = offer_for(client, plan.wanted, self.request.gpus, self.jobs == 1, journal)
            named = self.config.peers.items() if "install" in plan.job.levels else ()
            with self._cloning:
                peers = [keep(self.world.peer(n, peer, journal), folder) for n, peer in named if n != pack.name]
            images = self.world.images(client, plan.wanted, journal)
            journal.emit(_chosen(images, peers))
            shelf = self._models(plan, journal)
            memory = self.request.memory_bytes or share - _KEPT_FOR_THE_BROWSER
            job = self.world.job(plan.job).model_copy(
                update={
                    "peers": tuple(delivered(peer, "git") for peer in peers),
                    "comfyui_commit": images.record.comfyui_commit,
                    "models": tuple(shelf.models.values()),
                    "limits": plan.job.limits.model_copy(update={"memory_bytes": memory}),
                }
            )
            executor, lane, sidecar = DockerExecutor(client), images.locked.lane, images.locked.sidecar
            mounts = tuple((str(outside), inside) for outside, inside in shelf.mounts.items())
            pod = Pod(run_id, lane.id, sidecar.id if sidecar else None, memory, mounts=mounts)
            if stay := self.world.stay:
                job, pod = stay.arrange(job, pod)
            with turn_on(offer, journal) as gpus, ExitStack() as stack:
                journal.step("Starting the lane")
                stack.enter_context(started(executor, replace(pod, gpus=gpus)))
                run_job(executor, job, for_lane(job, [pack, *peers], self.request.local_wheels), journal, folder)
                if stay:
                    stay.use(executor, job, journal, folder)
                if self.request.persist:
                    keep_workspace(executor, job, self._kept / plan.name / "ComfyUI", journal)

    def _models(self, plan: Plan, journal: Journal) -> Shelf:
        shelf = self.shelf.copy()
        if self.request.models:
            journal.step(f"Mounting {counted(len(shelf.models), 'file')} of --models, read-only")
        for found in supply(shelf, plan.models, self.request, journal):
            journal.emit(Found(finding=found.under(plan.job.config.ignore)))
        return shelf

    @property
    def _kept(self) -> Path:
        return workspaces_folder() / self.folder.parent.name

    def _keep_inputs(self, plan: Plan, folder: Path, journal: Journal) -> Checkout:
        pack, wheels = keep(self.pack, folder), wheels_in(self.request.local_wheels)
        journal.emit(RunPlanned(pack=locked(pack), settings=plan.settings, local_wheels=tuple(wheels.values())))
        if self.config.file:
            (folder / CONFIG_NAME).write_bytes(journal.masked(self.config.file.read_text("utf-8-sig")).encode())
        for found in plan.findings:
            journal.emit(Found(finding=found.under(plan.job.config.ignore)))
        copy = self._kept / self.pack.name
        with self._cloning:
            if self.world.foreign and (self.request.keep_clone or self.request.persist) and not copy.exists():
                shutil.copytree(self.pack.root, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
                journal.step(f"The clone is kept in {copy}")
        return pack


def _never_started(request: Request, error: BrokenError, listeners: list[Listener]) -> list[LaneRun]:
    """A pack that can't be fetched still leaves a result for each lane."""

    def fail(_: Journal) -> None:
        raise error

    name = name_in(url_of(request.pack) or str(Path(request.pack).resolve()))
    folder = claim_run_folder(request.logs, name, request.branch, datetime.now())
    secrets = secrets_of(request, PackConfig())
    runs = [
        recorded(folder / lane.id, _start(request, name, lane.id, lane.platform), fail, secrets, listeners)
        for lane in lanes_of(request)
    ]
    write_run_page(folder)
    return runs


def _start(request: Request, pack: str, lane: str, platform: str) -> RunStarted:
    return RunStarted(
        run_id=uuid.uuid4().hex[:12],
        timestamp=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        tool_version=version("comfy-test"),
        pack=pack,
        lane=lane,
        platform=platform,
        run_url=request.run_url,
        levels=levels_in(request.levels, hook=False),
    )


def _chosen(images: Images, peers: list[Checkout]) -> ImagesChosen:
    lane, sidecar, comfyui = images.locked.lane, images.locked.sidecar, images.comfyui
    return ImagesChosen(
        image=lane.tag,
        image_id=lane.id,
        sidecar_image_id=sidecar and sidecar.id,
        comfyui_source=comfyui.source,
        comfyui_commit=comfyui.commit,
        comfyui_date=comfyui.date,
        peers={peer.name: peer.commit for peer in peers},
        images=images.locked,
        comfyui=comfyui,
        peer_packs={peer.name: locked(peer) for peer in peers},
    )
