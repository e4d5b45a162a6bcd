"""The launcher that runs lanes directly on this machine."""

from __future__ import annotations

import shutil
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.choose import Images
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.launchers.base import TrialResult
from comfy_test.host.launchers.native import store
from comfy_test.host.launchers.native.attach import attach
from comfy_test.host.launchers.native.commands import Commands
from comfy_test.host.launchers.native.desktop import run_in_desktop_app
from comfy_test.host.launchers.native.environment import BASELINE, BUILD_LOG, base_for, bundle_for
from comfy_test.host.launchers.native.workspace import Workspace, workspace_for
from comfy_test.host.launchers.self_check import require_self_check_for
from comfy_test.host.models.folders import ModelIndex, index_models
from comfy_test.host.plan.native import is_desktop
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.model.finding import listed
from comfy_test.model.job import Job, JobModel
from comfy_test.model.secrets import without_credentials

UNCONFINED = "There is no container: the pack's code runs unconfined, with all your rights on this machine"

_WORKFLOW_PEERS = "the packs that --with-peers installs"


class NativeLauncher:
    """A launcher that runs each lane in a workspace folder on this machine, with no container."""

    def __init__(self, request: Request) -> None:
        assert request.native is not None
        self._model_index, self._asked = index_models(request.models), request.native
        cloned = [each.name for each in request.neighbours if not isinstance(each.source, Path)]
        if not Path(request.pack or ".").expanduser().is_dir():
            cloned.insert(0, without_credentials(request.pack))
        request.trust.require_for_running([*cloned, *([_WORKFLOW_PEERS] if request.options.with_peers else [])])
        self._agreed = request.pack if cloned else None

    def check(self) -> None:
        """Do nothing, because each lane checks its own requirements."""

    def try_out(self, attempt: LaneAttempt) -> TrialResult:
        """Do nothing, because a native lane has no image."""
        return TrialResult()

    def run(self, attempt: LaneAttempt) -> None:
        """Run a lane on an attached server, in the Desktop app, or in a fresh workspace."""
        # The packs of a sweep are not known at the start, so each is confirmed here.
        if attempt.resolver.pack_is_untrusted and attempt.resolver.request.pack != self._agreed:
            attempt.resolver.request.trust.require_for_running([attempt.pack.name])
        attempt.journal.step(UNCONFINED)
        if url := self._asked.server_url:
            with workspace_for(attempt) as workspace:
                return attach(attempt, workspace, url)
        _note_ignored_settings(attempt)
        if attempt.plan.job.cuda and not shutil.which("nvidia-smi"):  # This is checked before gigabytes are downloaded.
            raise BrokenError("This lane needs an NVIDIA GPU, and nvidia-smi is not on the PATH. Install the driver.")
        with workspace_for(attempt) as workspace:
            if is_desktop(attempt.plan.lane):
                return run_in_desktop_app(attempt, workspace, self._job(attempt, None), self._asked)
            return self._run_fresh(attempt, workspace)

    def _job(self, attempt: LaneAttempt, images: Images | None) -> Job:
        model_index = attempt.with_declared_models(self._model_index)
        return attempt.job(images, model_index, None).model_copy(update={"models": _unmounted(model_index)})

    def _run_fresh(self, attempt: LaneAttempt, workspace: Workspace) -> None:
        resolver, journal, root = attempt.resolver, attempt.journal, workspace.root
        spec = resolver.spec(attempt.plan.spec, journal)
        base = bundle_for(spec, journal) if spec.lane.portable else base_for(spec, resolver.git, journal)
        attempt.emit_images(base.images)
        require_self_check_for(NativeLauncher, attempt, spec, base.images)
        job = self._job(attempt, base.images)
        journal.step(f"Copying the lane to {root}")
        for part in base.parts:
            store.copy(part, root / part.name, Commands(root, resolver.request.sources, journal))
        records = {"baseline": base.records / BASELINE, "build_log": base.records / BUILD_LOG}
        workspace.run(job, base.runner, python=root / base.python, **records)

    def resume(self, folder: Path) -> None:
        """Return None, because a native lane ends with the process that started it."""

    def clear(self, folder: Path) -> None:
        """Do nothing, because a native lane's workspace is removed when its process ends."""

    def close(self) -> None:
        """Do nothing, because nothing is kept between lanes."""


def check_flags(request: Request) -> None:
    """Raise ConfigError for a flag that a native run would have to ignore."""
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
    if asked.server_url and request.options.with_peers:
        raise ConfigError("--server-url installs nothing on the server. Leave out --with-peers.")
    if request.options.offline:
        raise ConfigError("Only a container's network can be cut. Use `comfy-test docker run --network none`.")
    needing = {
        "--repeat": request.options.repeat > 1,
        "--with": request.neighbours,
        "--save-workflows": request.save_workflows,
    }
    if (asked.server_url or desktop) and (flags := [flag for flag, given in needing.items() if given]):
        raise ConfigError(f"{flags[0]} needs the probe, which only a ComfyUI that comfy-test starts itself can have.")


def _unmounted(model_index: ModelIndex) -> tuple[JobModel, ...]:
    outside = model_index.on_the_host()
    return tuple(m.model_copy(update={"file": str(outside.get(m.file, m.file))}) for m in model_index.models.values())


def _note_ignored_settings(attempt: LaneAttempt) -> None:
    spec = attempt.plan.spec
    lacking = [*spec.debian_packages, *(["the CUDA toolkit"] if spec.cuda_toolkit else [])]
    if lacking:
        message = f"A native run installs nothing on this machine, so it skips {listed(lacking)}."
        attempt.journal.note("config-no-effect", message, "Install them yourself, or use `comfy-test docker run`.")
    request = attempt.resolver.request
    for flag, given in {"--memory": request.memory_bytes, "--limit processes": request.limits.get("processes")}.items():
        if given:
            hint = "Remove the flag, or use `comfy-test docker run`."
            attempt.journal.note("config-no-effect", f"{flag} has no effect on a native run.", hint)
