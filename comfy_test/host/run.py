"""The main job, as named steps."""

from __future__ import annotations

import shutil
import tempfile
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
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
from comfy_test.host.git import Git
from comfy_test.host.images.choose import Images, choose_images
from comfy_test.host.journal import Journal, Listener
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import LaneRun, recorded
from comfy_test.host.output.reports import write_run_page
from comfy_test.host.pack.checkout import Checkout, clone, name_in, open_folder, url_of
from comfy_test.host.pack.config import CONFIG_NAME, PackConfig, levels_in, read_config
from comfy_test.host.pack.routes import delivered
from comfy_test.host.plan import Plan, lanes_of, plan_run, secrets_of
from comfy_test.host.pod import keep_workspace, run_job, started
from comfy_test.host.request import Request
from comfy_test.host.settings import workspaces_folder
from comfy_test.host.signals import interruptible
from comfy_test.model.event import Found, ImagesChosen, RunStarted

_KEPT_FOR_THE_BROWSER = 2**30


def run_on_docker(request: Request, listeners: Iterable[Listener] = ()) -> list[LaneRun]:
    """Runs each lane in turn. Wrong usage raises ConfigError; all else ends in results."""
    lanes_of(request)
    git = Git(request.sources)
    with interruptible(), tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as scratch:
        try:
            pack = _open_pack(request, Path(scratch), git)
        except BrokenError as error:
            return _never_started(request, error, list(listeners))
        config = read_config(pack.root, pack.source.files, request.config)
        plans = plan_run(request, pack, config, git)
        folder = claim_run_folder(request.logs, pack.name, request.branch or pack.branch, datetime.now())
        run = _Run(request, pack, config, git, Path(scratch), folder, list(listeners))
        done = []
        for plan in plans:
            done.append(run.lane(plan))
            if done[-1].results.interrupted:
                break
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
    pack: Checkout
    config: PackConfig
    git: Git
    scratch: Path
    folder: Path
    listeners: list[Listener]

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
            }
        )
        steps = partial(self._steps, plan, start.run_id)
        return recorded(self.folder / plan.name, start, steps, secrets_of(self.request, self.config), self.listeners)

    def _steps(self, plan: Plan, run_id: str, journal: Journal) -> None:
        folder = self.folder / plan.name
        self._keep_inputs(plan, folder, journal)
        with engine() as client:
            engine_memory = memory_of(client)
            peers = self._clone_peers(journal) if "install" in plan.job.levels else []
            images = choose_images(client, plan.wanted, self.git, journal)
            journal.emit(_chosen(images, peers))
            memory = self.request.memory_bytes or engine_memory - _KEPT_FOR_THE_BROWSER
            job = plan.job.model_copy(
                update={
                    "peers": tuple(delivered(peer, "git") for peer in peers),
                    "comfyui_commit": images.record.comfyui_commit,
                    "limits": plan.job.limits.model_copy(update={"memory_bytes": memory}),
                }
            )
            journal.step("Starting the lane")
            executor = DockerExecutor(client)
            with started(executor, Pod(run_id, images.lane_id, images.sidecar_id, memory)):
                run_job(executor, job, for_lane(job, [self.pack, *peers], self.request.local_wheels), journal, folder)
                if self.request.persist:
                    keep_workspace(executor, job, self._kept / plan.name / "ComfyUI", journal)

    @property
    def _kept(self) -> Path:
        return workspaces_folder() / self.folder.parent.name

    def _keep_inputs(self, plan: Plan, folder: Path, journal: Journal) -> None:
        if self.config.file:
            (folder / CONFIG_NAME).write_bytes(journal.masked(self.config.file.read_text("utf-8-sig")).encode())
        for found in plan.findings:
            journal.emit(Found(finding=found.under(plan.job.config.ignore)))
        copy = self._kept / self.pack.name
        cloned = self.pack.root.is_relative_to(self.scratch.resolve())
        if cloned and (self.request.keep_clone or self.request.persist) and not copy.exists():
            shutil.copytree(self.pack.root, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
            journal.step(f"The clone is kept in {copy}")

    def _clone_peers(self, journal: Journal) -> list[Checkout]:
        peers = []
        for name, peer in self.config.peers.items():
            folder = self.scratch / "peers" / name
            if name == self.pack.name:
                continue
            if not folder.exists():
                journal.step(f"Cloning the peer pack {name}")
                if (url := url_of(peer.repo)) is None:
                    raise ConfigError(f"The peer pack {name} is '{peer.repo}', which is no owner/repo and no git URL.")
                # What a stranger's pack names is fetched with the host's rights, so it may not name the host's files.
                if url.startswith("file:") and self.pack.root.is_relative_to(self.scratch.resolve()):
                    raise ConfigError(f"The peer pack {name} is a file:// URL, which only a local pack may name.")
                clone(url, folder, self.git, peer.commit or peer.tag or peer.branch)
            peers.append(open_folder(folder, self.git, max_bytes=self.request.max_pack_bytes))
        return peers


def _open_pack(request: Request, scratch: Path, git: Git) -> Checkout:
    folder = Path(request.pack or ".").expanduser()
    if not folder.is_dir():
        if (url := url_of(request.pack)) is None:
            raise ConfigError(f"'{request.pack}' is not a folder, an owner/repo on GitHub or a git URL.")
        folder = scratch / "pack" / name_in(url)
        clone(url, folder, git, request.branch)
    if not any(path.suffix == ".py" or path.name == "pyproject.toml" for path in folder.iterdir()):
        raise ConfigError(f"{folder.resolve()} is not a node pack: it has no __init__.py. Name the pack's own folder.")
    return open_folder(folder, git, [request.logs.resolve(), workspaces_folder().resolve()], request.max_pack_bytes)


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
    return ImagesChosen(
        image=images.lane,
        image_id=images.lane_id,
        sidecar_image_id=images.sidecar_id,
        comfyui_source=images.record.comfyui_source,
        comfyui_commit=images.record.comfyui_commit,
        comfyui_date=images.record.comfyui_date,
        peers={peer.name: peer.commit for peer in peers},
    )
