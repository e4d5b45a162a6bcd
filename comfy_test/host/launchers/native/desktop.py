"""A Desktop lane, which runs the installed app on a copy of an installation, so that the original is not changed."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.comfyui import shipped_in
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.launchers.native import desktop_app, store
from comfy_test.host.launchers.native.commands import UV, Commands, python_in, record_baseline
from comfy_test.host.launchers.native.environment import BASELINE, BUILD_LOG, lay_out
from comfy_test.host.launchers.native.machine import free_port, is_free
from comfy_test.host.launchers.native.store import runner_on
from comfy_test.host.launchers.native.without_probe import without_probe
from comfy_test.host.launchers.native.workspace import Workspace
from comfy_test.host.request import Native
from comfy_test.model.browser import BLOCKING_FLAG
from comfy_test.model.job import Attached, Job

_VENV = "ComfyUI/.venv"
_SWITCHES = (
    BLOCKING_FLAG,
    # A window that is covered would stop drawing.
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-features=CalculateNativeWinOcclusion",
    "--use-mock-keychain",
)


def run_in_desktop_app(attempt: LaneAttempt, workspace: Workspace, job: Job, asked: Native) -> None:
    """Copy an installation of the Desktop app, and run the job in the app on that copy."""
    root, journal = workspace.root, attempt.journal
    program, record = desktop_app.program(), desktop_app.installation(asked.installation)
    if asked.cdp_port and not is_free(asked.cdp_port):
        raise ConfigError(f"Port {asked.cdp_port} is in use. Leave --cdp-port out, and a free one is taken.")
    theirs, commands = Path(record["installPath"]), Commands(root, attempt.resolver.request.sources, journal)
    if not (their_python := python_in(theirs / _VENV)).is_file():
        raise BrokenError(f"The installation '{record['name']}' has no {their_python}. Launch it once in the app.")
    journal.step(f"Copying the installation '{record['name']}' of {desktop_app.NAME} to {root}")
    python = _copy(theirs, root, commands)
    journal.step("Booting its ComfyUI with no pack")
    record_baseline(python, root / "ComfyUI", root / BASELINE, commands, journal)
    (root / BUILD_LOG).touch()
    with free_port() as port, nullcontext(asked.cdp_port) if asked.cdp_port else free_port() as cdp_port:
        on_cpu = job.platform.startswith("windows") and not job.cuda
        desktop_app.write_profile(root / "profile", record, root, port, on_cpu)
        app = (str(program), f"--user-data-dir={root / 'profile'}", f"--remote-debugging-port={cdp_port}", *_SWITCHES)
        attached = Attached(url=f"http://127.0.0.1:{port}", app=app, log_file=str(root / "logs/comfyui.log"))
        sidecar = job.sidecar and job.sidecar.model_copy(update={"cdp_port": cdp_port})
        job = without_probe(attempt, job.model_copy(update={"sidecar": sidecar}), attached)
        runner = runner_on(their_python, commands, journal)
        workspace.run(job, runner, python=python, baseline=root / BASELINE, build_log=root / BUILD_LOG)


def _copy(theirs: Path, root: Path, commands: Commands) -> Path:
    """Copy an installation without the user's packs, models and files, and return the copy's Python."""
    lay_out(shipped_in(theirs / "ComfyUI"), root / "ComfyUI")
    for part in (theirs / _VENV, theirs / "standalone-env", theirs / "manifest.json"):
        if part.exists():
            store.copy(part, root / part.relative_to(theirs), commands)
    python = python_in(root / _VENV)
    # The copied `pip` program would install into the original.
    if any(python.parent.glob("pip*")):
        reinstall = ["pip", "install", "--python", str(python), "--reinstall", "pip"]
        commands.run("give the copy its own pip", UV, *reinstall, settings=["package_index"])
    return python
