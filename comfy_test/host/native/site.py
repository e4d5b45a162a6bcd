"""Lanes on this machine itself."""

from __future__ import annotations

import shutil
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.host.models.folders import Shelf, shelf_of
from comfy_test.host.native import store
from comfy_test.host.native.base import BASELINE, BUILD_LOG, base_for
from comfy_test.host.native.commands import Commands
from comfy_test.host.native.workspace import Workspace, workspace_for
from comfy_test.host.request import Request
from comfy_test.host.trial import Trial
from comfy_test.model.finding import listed
from comfy_test.model.job import JobModel

UNCONFINED = "There is no container: the pack's code runs unconfined, with all your rights on this machine"


class NativeSite:
    def __init__(self, request: Request) -> None:
        self._shelf = shelf_of(request.models)

    def check(self) -> None:
        """What a lane needs depends on the lane."""

    def run(self, trial: Trial) -> None:
        trial.journal.step(UNCONFINED)
        _tell_what_needs_an_image(trial)
        if trial.plan.job.cuda and not shutil.which("nvidia-smi"):  # Before gigabytes are fetched.
            raise BrokenError("This lane needs an NVIDIA GPU, and nvidia-smi is not on the PATH. Install the driver.")
        with workspace_for(trial) as workspace:
            self._afresh(trial, workspace)

    def _afresh(self, trial: Trial, workspace: Workspace) -> None:
        world, journal, root = trial.world, trial.journal, workspace.root
        base = base_for(world.wanted(trial.plan.wanted, journal), world.git, journal)
        trial.tell_images(base.images)
        shelf = trial.with_declared_models(self._shelf)
        job = trial.job(base.images, shelf, None).model_copy(update={"models": _unmounted(shelf)})
        journal.step(f"Copying the lane to {root}")
        for part in base.parts:
            store.copy(part, root / part.name, Commands(root, world.request.sources, journal))
        records = {"baseline": base.records / BASELINE, "build_log": base.records / BUILD_LOG}
        workspace.run(job, base.runner, python=root / base.python, **records)

    def take_up(self, folder: Path) -> None:
        """Never: a lane ends with the process that started it."""

    def clear(self, folder: Path) -> None:
        """And so does its workspace."""

    def close(self) -> None:
        """Nothing is held between lanes."""


def _unmounted(shelf: Shelf) -> tuple[JobModel, ...]:
    outside = {inside: path for path, inside in shelf.mounts.items()}
    parts = ((model, model.file.split("/")) for model in shelf.models.values())
    return tuple(m.model_copy(update={"file": str(outside["/".join(p[:3])].joinpath(*p[3:]))}) for m, p in parts)


def _tell_what_needs_an_image(trial: Trial) -> None:
    wanted = trial.plan.wanted
    lacking = [*wanted.debian_packages, *["the CUDA toolkit"] * wanted.cuda_toolkit]
    if lacking:
        message = f"A native run installs nothing on this machine, so not {listed(lacking)}."
        trial.journal.note("config-no-effect", message, "Install them yourself, or use `comfy-test docker run`.")
    if trial.world.request.memory_bytes:
        trial.journal.note("config-no-effect", "--memory has no effect on a native run.", "It can go.")
