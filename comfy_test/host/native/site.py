"""Lanes on this machine itself."""

from __future__ import annotations

import shutil
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.choose import Images
from comfy_test.host.models.folders import Shelf, shelf_of
from comfy_test.host.native import store
from comfy_test.host.native.attach import attach
from comfy_test.host.native.base import BASELINE, BUILD_LOG, base_for
from comfy_test.host.native.commands import Commands
from comfy_test.host.native.desktop import in_the_app
from comfy_test.host.native.lanes import is_desktop
from comfy_test.host.native.portable import bundle_for
from comfy_test.host.native.workspace import Workspace, workspace_for
from comfy_test.host.request import Request
from comfy_test.host.self_check import check_trial
from comfy_test.host.trial import Trial
from comfy_test.host.variants import lanes_of
from comfy_test.model.finding import listed
from comfy_test.model.job import Job, JobModel
from comfy_test.model.secrets import without_credentials

UNCONFINED = "There is no container: the pack's code runs unconfined, with all your rights on this machine"


class NativeSite:
    def __init__(self, request: Request) -> None:
        assert request.native is not None
        self._shelf, self._asked = shelf_of(request.models), request.native
        cloned = [each.name for each in request.neighbours if not isinstance(each.source, Path)]
        if not Path(request.pack or ".").expanduser().is_dir():
            cloned.insert(0, without_credentials(request.pack))
        request.trust.require_for_running(cloned)
        self._agreed = request.pack if cloned else None

    def check(self) -> None:
        """What a lane needs depends on the lane."""

    def run(self, trial: Trial) -> None:
        if trial.world.foreign and trial.world.request.pack != self._agreed:  # A sweep's packs come one by one.
            trial.world.request.trust.require_for_running([trial.pack.name])
        trial.journal.step(UNCONFINED)
        if url := self._asked.server_url:
            with workspace_for(trial) as workspace:
                return attach(trial, workspace, url)
        _tell_what_needs_an_image(trial)
        if trial.plan.job.cuda and not shutil.which("nvidia-smi"):  # Before gigabytes are fetched.
            raise BrokenError("This lane needs an NVIDIA GPU, and nvidia-smi is not on the PATH. Install the driver.")
        with workspace_for(trial) as workspace:
            if is_desktop(trial.plan.lane):
                return in_the_app(trial, workspace, self._job(trial, None), self._asked)
            return self._afresh(trial, workspace)

    def _job(self, trial: Trial, images: Images | None) -> Job:
        shelf = trial.with_declared_models(self._shelf)
        return trial.job(images, shelf, None).model_copy(update={"models": _unmounted(shelf)})

    def _afresh(self, trial: Trial, workspace: Workspace) -> None:
        world, journal, root = trial.world, trial.journal, workspace.root
        wanted = world.wanted(trial.plan.wanted, journal)
        base = bundle_for(wanted, journal) if wanted.lane.portable else base_for(wanted, world.git, journal)
        trial.tell_images(base.images)
        check_trial(NativeSite, trial, wanted, base.images)
        job = self._job(trial, base.images)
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


def check_flags(request: Request) -> None:
    """A flag that would go unheeded is refused."""
    asked = request.native
    assert asked is not None
    desktop = any(map(is_desktop, lanes_of(request)))
    if not desktop and (asked.installation or asked.cdp_port):
        raise ConfigError("--installation and --cdp-port are for the Desktop app. Add --desktop.")
    several = len(request.lanes) > 1 or len(request.install_as) > 1 or request.jobs > 1
    versions = (request.python, request.torch, request.comfyui_version, request.frontend)
    several |= any("," in (each or "") for each in versions)
    if asked.server_url and (desktop or several or request.models or request.download_models):
        raise ConfigError(
            "--server-url uses one server as it is. Leave out --desktop, the flags for models, and further lanes, "
            "versions, routes and jobs."
        )
    if request.options.offline:
        raise ConfigError("Only a container's network can be cut. Use `comfy-test docker run --network none`.")
    needing = {
        "--repeat": request.options.repeat > 1,
        "--with": request.neighbours,
        "--save-workflows": request.save_workflows,
    }
    if (asked.server_url or desktop) and (flags := [flag for flag, given in needing.items() if given]):
        raise ConfigError(f"{flags[0]} needs the probe, which only a ComfyUI that comfy-test starts itself can have.")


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
    request = trial.world.request
    for flag, given in {"--memory": request.memory_bytes, "--limit processes": request.limits.get("processes")}.items():
        if given:
            trial.journal.note("config-no-effect", f"{flag} has no effect on a native run.", "It can go.")
