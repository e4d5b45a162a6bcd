"""A native lane's folder, and the code that maps a job's paths into it."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.base import Pod
from comfy_test.executors.native.executor import NativeExecutor
from comfy_test.executors.native.janitor import remove
from comfy_test.executors.native.tree import removed_afterwards
from comfy_test.host.io.environment import plain_environment
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.job import run_job, started
from comfy_test.host.launchers.native.commands import UV, Commands
from comfy_test.host.launchers.native.machine import free_port, installed_browser
from comfy_test.host.plan.plan import WHEELS
from comfy_test.host.settings.data import ROOT
from comfy_test.host.settings.env import workspaces_folder
from comfy_test.model.job import Job, JobModel, Places, SidecarJob

_NEVER_KEPT = ("inbox", "outbox", "work", "sidecar")
"""The folders that even --persist removes, because they have the run's secrets."""


@dataclass(frozen=True)
class Workspace:
    """The folder in which one native lane runs."""

    attempt: LaneAttempt
    root: Path
    browsers_files: Path
    """The browser's temporary folder. Its path must be short, because Chromium keeps a socket there."""

    def run(self, job: Job, runner: Path, **known: str | Path) -> None:
        """Run a job in this workspace. `known` has the job's paths that differ from those in an image."""
        attempt = self.attempt
        executor = self._executor()
        with ExitStack() as held:
            if job.sidecar:
                job = job.model_copy(update={"sidecar": self._sidecar(job.sidecar, held.enter_context(free_port()))})
            places = {name: path and executor.place("lane", path) for name, path in job.places}
            here = {
                "places": Places.model_validate(places | {"uv": UV} | {k: str(path) for k, path in known.items()}),
                "models": tuple(_placed(model, job.places.packs, executor) for model in job.models),
                "port": held.enter_context(free_port()),
                "env": {k: executor.place("lane", value) if value == WHEELS else value for k, value in job.env.items()},
            }
            attempt.journal.step("Starting the lane", kind="lane")
            with started(
                executor, Pod(attempt.run_id, str(runner), sys.executable if job.sidecar else None, memory_bytes=0)
            ):
                run_job(executor, job, attempt.inbox(job.model_copy(update=here)), attempt.journal, attempt.folder)

    def _executor(self) -> NativeExecutor:
        request, cache = self.attempt.resolver.request, self.root / "work" / "cache"
        plain = plain_environment(request.sources)
        # The user's own caches would hide a missing compiler, and may share their files with the lane's base.
        lane = plain | {"UV_CACHE_DIR": str(cache / "uv"), "PIP_CACHE_DIR": str(cache / "pip")}
        # CUDA reads `GPU-` and `MIG-` only in capitals.
        if picks := [pick[:3].upper() + pick[3:] for pick in request.gpus if pick != "all"]:
            lane |= {"CUDA_VISIBLE_DEVICES": ",".join(picks), "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        sidecar = plain | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.browsers_files))
        return NativeExecutor(self.root, ROOT / "dockerfiles/bootstrap.py", {"lane": lane, "sidecar": sidecar})

    def _sidecar(self, job: SidecarJob, port: int) -> SidecarJob:
        if (browser := installed_browser()) is None and not job.cdp_port:
            self.attempt.journal.step("This machine has no Chromium, Chrome or Edge. Getting Playwright's")
            commands = Commands(self.root, self.attempt.resolver.request.sources, self.attempt.journal)
            got, lines = commands.attempt(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium")
            if not got:
                raise BrokenError(
                    f"Playwright's Chromium can't be installed: {' '.join(lines[-3:])}. Install Chromium."
                )
        return job.model_copy(update={"port": port, "chromium": browser})


def _placed(model: JobModel, packs: str, executor: NativeExecutor) -> JobModel:
    """Return a model that the pack ships with its file's path in the workspace, and any other model unchanged."""
    shipped = model.file.startswith(f"{packs}/")
    return model.model_copy(update={"file": executor.place("lane", model.file)}) if shipped else model


@contextmanager
def workspace_for(attempt: LaneAttempt) -> Iterator[Workspace]:
    """Create a lane's workspace, and remove it after the block unless --persist was given."""
    request = attempt.resolver.request
    assert request.native is not None
    # The path is short unless the user will look for it. Windows allows 260 characters, and torch takes 170.
    root = (attempt.workspace.parent if request.persist else workspaces_folder() / attempt.run_id[:8]).resolve()
    if root.exists() and not (request.native.force and remove(root)):
        raise ConfigError(f"The workspace {root} is there already. Pass --force to replace it.")
    try:
        root.mkdir(mode=0o700, parents=True)
    except OSError as error:
        raise BrokenError(
            f"The workspace {root} can't be made: {error.strerror}. Name another folder in COMFY_TEST_WORKSPACE_DIR."
        ) from None
    browsers_files = Path(tempfile.mkdtemp(prefix="comfy-test-"))
    with removed_afterwards(browsers_files, *([root / name for name in _NEVER_KEPT] if request.persist else [root])):
        yield Workspace(attempt, root, browsers_files)
    if request.persist:
        attempt.journal.step(f"The workspace is kept in {root}")
