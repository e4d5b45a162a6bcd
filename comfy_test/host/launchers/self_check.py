"""The self-check, which proves once for each lane image that comfy-test detects passes and faults in its frontend.

The frontend changes every week. The check is an ordinary run of the pack in images/self-check, whose outcome is known.
"""

from __future__ import annotations

import shutil
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from importlib.metadata import version
from pathlib import Path

from docker import DockerClient
from PIL import Image, ImageChops

from comfy_test.errors import BrokenError
from comfy_test.host.images.choose import Images
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.temporary import UnusableComfyUIError
from comfy_test.host.io.files import key_for, scratch_folder, short_digest
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.recording import LaneRun, run_and_record
from comfy_test.host.pack.checkout import open_folder
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.settings.data import PACKAGE, ROOT
from comfy_test.host.settings.sources import cache_folder
from comfy_test.model.config import TestConfig
from comfy_test.model.event import RunStarted

PACK = ROOT / "images/self-check"
_RESULTS = {"1-editor": ("editor", (255, 128, 0)), "3-api": ("API", (255, 0, 0))}
"""The workflows that must pass, each with its format and the color of the picture that it makes."""
_LEAST_SHARE = 0.005
"""The least share of the page that a workflow's result must fill."""
_COLOR_TOLERANCE = 24
"""The allowed difference in color. A video's colors are not exact, but a dialog's backdrop changes them far more."""


def require_self_check_for(
    launcher_of: Callable[[Request], Launcher], attempt: LaneAttempt, spec: ImageSpec, images: Images
) -> None:
    """Require that an attempt's images pass the self-check, if the attempt opens the frontend."""
    arguments = attempt.plan.job.config.comfyui_args
    request = replace(
        attempt.resolver.request, lanes=(attempt.plan.lane.id,), comfyui_args=arguments, jobs=attempt.jobs
    )
    if spec.browser:
        attempt.resolver.self_check(partial(require_self_check, launcher_of, request, spec, images, attempt.journal))


def require_self_check(
    launcher_of: Callable[[Request], Launcher], request: Request, spec: ImageSpec, images: Images, journal: Journal
) -> None:
    """Run the self-check, unless these images have passed it with this code and these arguments for ComfyUI.

    `request` names one lane, and has the arguments that ComfyUI will get.
    """
    record, sidecar = images.record, images.locked.sidecar
    comfyui = (record.requirements, record.comfyui_commit, record.comfyui_hash, request.comfyui_args or ())
    key = key_for([*comfyui, sidecar and sidecar.id, _code_digest()])
    folder = cache_folder() / "self-checks" / key
    with building(f"the self-check {key}", journal):
        if (passed := folder.with_suffix(".passed")).exists():
            return
        journal.step("Checking, once, that comfy-test sees results and faults in this frontend")
        shutil.rmtree(folder, ignore_errors=True)
        run = _run(launcher_of, request, spec, images, folder)
        if run.results.interrupted:
            raise KeyboardInterrupt
        if run.results.reason:
            raise BrokenError(f"The self-check did not finish: {run.results.reason} Its run is in {folder}.")
        if problem := next(problems_in(run), None):
            raise UnusableComfyUIError(_explained(problem, run, spec, request))
        shutil.rmtree(folder)
        passed.touch()


def problems_in(run: LaneRun) -> Iterator[str]:
    """Yield a clause for each thing that comfy-test failed to detect in a run of the self-check's pack."""
    workflows = {workflow.name: workflow for workflow in run.results.workflows}
    errors = [found for found in run.results.findings if found.severity == "error"]

    def status(name: str) -> str | None:
        return workflows[name].status if name in workflows else None

    for name, (shape, color) in _RESULTS.items():
        if status(name) != "pass":
            cause = (name in workflows and workflows[name].error) or next((found.message for found in errors), "")
            yield f"a valid {shape}-format workflow did not pass ({cause.rstrip('.')[:300] or 'it did not run'})"
        elif not shows(Image.open(run.folder / f"screenshots/{name}_executed.png"), color):
            yield f"the final picture of an {shape}-format workflow lacks its result"
        elif not shows(last_frame(run.folder / f"videos/{name}/driver.mp4"), color):
            yield f"the video of an {shape}-format workflow lacks its result"
    if status("2-unloadable") != "fail":
        yield "a workflow that can't be loaded did not fail"
    if not any(found.code == "node-raised" and found.node == "SelfCheckRaises" for found in errors):
        yield "a node that raises was not detected"
    if not any(found.code == "js-throws" and "in onExecuted" in found.message for found in errors):
        yield "a script that throws was not detected"


class _SelfCheckResolver(Resolver):
    """A resolver that gives the self-check exactly the images that are being checked."""

    def __init__(self, request: Request, scratch: Path, spec: ImageSpec, images: Images) -> None:
        super().__init__(request, scratch)
        self._spec, self._images = spec, images

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        return self._spec

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        return self._images

    def self_check(self, run: Callable[[], None]) -> None:
        """Do nothing, because this run is the self-check."""


def _run(
    launcher_of: Callable[[Request], Launcher], asked: Request, spec: ImageSpec, images: Images, folder: Path
) -> LaneRun:
    """Run the self-check's pack on the CPU, with none of the user's variables, secrets, models and limits."""
    request = Request(
        lanes=asked.lanes,
        levels=("execution",),
        torch_build="cpu",
        comfyui_args=asked.comfyui_args,
        browser_seconds=max(asked.browser_seconds, Request.browser_seconds),
        timeout=int(Request.browser_seconds),
        sources=asked.sources,
        native=asked.native,
        allow_egress=asked.allow_egress,
    )
    with scratch_folder() as scratch:
        resolver = _SelfCheckResolver(request, scratch, spec, images)
        # The pack is copied, because git would filter its files if comfy-test is installed inside a repository.
        pack = open_folder(shutil.copytree(PACK, scratch / "comfy-test-self-check"), resolver.git)
        [plan] = plan_run(request, pack, PackConfig(test=TestConfig(res=720)), resolver.git)
        start = RunStarted(
            run_id=uuid.uuid4().hex[:12],
            timestamp=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            tool_version=version("comfy-test"),
            pack=pack.name,
            lane=plan.name,
            platform=plan.lane.platform,
            levels=plan.job.levels,
            workflows=tuple(workflow.name for workflow in plan.job.workflows),
        )

        def steps(journal: Journal) -> None:
            launcher_of(request).run(
                LaneAttempt(start.run_id, plan, resolver, pack, journal, folder, scratch, asked.jobs)
            )

        return run_and_record(folder, start, steps, asked.sources.logins(), ())


def _explained(problem: str, run: LaneRun, spec: ImageSpec, request: Request) -> str:
    frontend = run.results.provenance.frontend_version or spec.frontend or "of unknown version"
    arguments = f" and the arguments {' '.join(request.comfyui_args)}" if request.comfyui_args else ""
    advice = "update comfy-test, or choose another frontend with --frontend-version"
    if spec.frontend or arguments:
        advice = "leave out or change --frontend-version" if spec.frontend else "check those arguments"
    return (
        f"comfy-test can't judge a pack on frontend {frontend} with ComfyUI {run.results.comfyui_version}{arguments}, "
        f"because in its self-check {problem}: {advice}. That run is in {run.folder}."
    )


def _code_digest() -> str:
    """Return a hash of the code that drives the frontend, and of the self-check's pack."""
    files = sorted(file for folder in (PACKAGE / "sidecar", PACK) for file in folder.rglob("*.*"))
    return short_digest(b"".join(file.read_bytes() for file in files if file.suffix != ".pyc"))


def last_frame(video: Path) -> Image.Image:
    """Return the last frame of a video."""
    import av  # Importing av takes longer than the rest of a run's start.

    with av.open(video) as container:
        *_, last = container.decode(video=0)
        picture: Image.Image = last.to_image()  # type: ignore[no-untyped-call]
        return picture


def shows(picture: Image.Image, color: tuple[int, int, int]) -> bool:
    """Return whether enough of a picture has about this color."""
    red, green, blue = ImageChops.difference(picture.convert("RGB"), Image.new("RGB", picture.size, color)).split()
    distances = ImageChops.lighter(ImageChops.lighter(red, green), blue).histogram()
    return sum(distances[:_COLOR_TOLERANCE]) >= _LEAST_SHARE * picture.width * picture.height
