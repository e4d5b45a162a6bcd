"""Starts a lane with the extension installed, and runs the scenarios there once ComfyUI has loaded the extension.

Afterwards it adds to the lane's events: the scenarios' results, ComfyUI's log with the traceback of any route that
failed, and the nodes that ComfyUI ran.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from pathlib import Path

from docker import DockerClient
from pydantic import ValidationError

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Executor, Pod
from comfy_test.executors.docker.executor import DockerExecutor
from comfy_test.host.features.interactive import LONGEST_SECONDS, require_docker_client
from comfy_test.host.images.choose import Images
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.launchers.docker.launcher import DockerLauncher
from comfy_test.host.output.collect import received
from comfy_test.host.output.recording import LaneRun, results_so_far
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker
from comfy_test.model.event import (
    Entry,
    Found,
    LaneEntry,
    LevelsEnded,
    Log,
    RunEnded,
    RunStarted,
    ScenarioResult,
    ScenariosRan,
)
from comfy_test.model.finding import SCENARIOS, counted, finding
from comfy_test.model.job import Job
from comfy_test.model.signing import verified
from comfy_test.scenarios.lane import sidecar
from comfy_test.scenarios.lane.containers import image_on
from comfy_test.scenarios.model.run import Attempt
from comfy_test.scenarios.store.pack_folder import extension_of
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.supervisor.main import SessionRunner, is_complete
from comfy_test.scenarios.supervisor.progress import ProgressWriter


def in_a_lane(
    request: Request, listeners: Sequence[Listener], progress_writer: ProgressWriter, run_session: SessionRunner
) -> LaneRun:
    """Start a lane on Docker, run the scenarios in it, and return the lane's run."""
    require_docker_client()
    run, keep_alive = progress_writer.folder.run(), _ScenarioKeepAlive(progress_writer, run_session, request.secrets)
    request = replace(
        request,
        pack=str(extension_of(Path(run.catalogue.folder))),
        lanes=(run.lane,),
        levels=("registration",),
        install_as=("git",),
        download_cache=True,
    )
    if run.lane_folders:  # A supervisor that was killed has left its lane.
        DockerLauncher(request).clear(Path(run.lane_folders[-1]))
    progress_writer.show(doing="Starting the lane")
    lane, *_ = run_on_docker(
        request, [*listeners, keep_alive.listen], partial(_ScenarioResolver, keep_alive=keep_alive)
    )
    if not keep_alive.began and not lane.results.interrupted:
        progress_writer.show(lane_failed=lane.results.verdict == "failed")
        cause = next((found.message for found in lane.results.findings if found.severity == "error"), None)
        progress_writer.fault(
            f"No test ran, as the lane did not come up: {cause or lane.results.reason} See {lane.folder}."
        )
    elif lane.results.reason and not (keep_alive.ended or lane.results.interrupted):
        progress_writer.fault(lane.results.reason)
    return lane


class _ScenarioKeepAlive:
    """Keeps the lane alive after its levels, and runs the scenarios in it."""

    def __init__(self, progress_writer: ProgressWriter, run_session: SessionRunner, secrets: Mapping[str, str]) -> None:
        self.progress_writer, self._run_session, self._secrets = progress_writer, run_session, secrets
        self.image = ""
        self.began = self.ended = self._stopping = False

    def listen(self, entry: Entry) -> None:
        """Check for a stop request at each event, because nothing else checks before the session starts."""
        if self.began or self._stopping or isinstance(entry.event, RunStarted | RunEnded):
            return
        self._stopping = self.progress_writer.folder.wish() == "stop"
        if self._stopping:
            raise KeyboardInterrupt

    def configure(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        limits = job.limits.model_copy(update={"hold_seconds": LONGEST_SECONDS})
        return job.model_copy(update={"limits": limits}), replace(pod, sidecar_image=self.image)

    def after_levels(self, executor: DockerExecutor, job: Job, journal: Journal, folder: Path) -> None:
        progress_writer, run = self.progress_writer, self.progress_writer.folder.run()
        progress_writer.folder.save_run(run.model_copy(update={"lane_folders": (*run.lane_folders, str(folder))}))
        if results_so_far(folder).verdict != "passed":
            return
        self.began, since = True, journal.now()
        place = sidecar.Sidecar(executor.name("sidecar"), journal, self._secrets, job.secret_values)
        journal.step(f"Running the scenarios in {run.browser}")
        place.copy_code()
        progress_writer.show(container=executor.name("sidecar"))
        try:
            self._run_session(
                sidecar.site_folder_of(progress_writer.folder), place, sidecar.ADDRESS, sidecar.LEDGER_FOLDER
            )
        finally:
            progress_writer.show(container=None)
            journal.mask_file(progress_writer.folder.log)
            emit_server_log(executor, job, journal, since)
            emit_results(progress_writer.folder, journal, folder, nodes_that_ran(executor, job))
        self.ended = True
        attempts = progress_writer.attempts.values()
        if broken := sum("broken" in attempt.statuses for attempt in attempts):
            cause = next(o.reason for a in attempts for o in (a, *a.children) if o.status == "broken")
            raise BrokenError(f"{counted(broken, 'attempt')} of the scenarios broke. {cause}")
        if not is_complete(progress_writer):
            raise BrokenError(
                f"The scenario run {run.id} is unfinished. Continue it with `comfy-test scenario resume`."
            )
        if all(attempt.status == "skipped" for attempt in attempts):
            raise BrokenError("Every attempt of the scenarios was skipped.")


class _ScenarioResolver(Resolver):
    def __init__(self, request: Request, scratch: Path, keep_alive: _ScenarioKeepAlive) -> None:
        super().__init__(request, scratch)
        self.keep_alive = self._keep_alive = keep_alive

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        return replace(spec, browser=True)

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        images = super().images(client, spec, journal)
        assert images.locked.sidecar is not None
        browser = self._keep_alive.progress_writer.folder.run().browser
        self._keep_alive.image = image_on(client, images.locked.sidecar.tag, browser, spec.sources, journal)
        return images


def emit_results(folder: RunFolder, journal: Journal, lane_folder: Path, nodes_ran: tuple[str, ...]) -> None:
    """Emit a scenario run's attempts as events of the lane, with a finding for each test that failed."""
    run, attempts = folder.run(), folder.attempts().values()
    rows = tuple(row for attempt in attempts for row in _rows(attempt, _video(folder, attempt, lane_folder)))
    journal.emit(ScenariosRan(run=run.id, browser=run.browser, label=run.label, attempts=rows, nodes_ran=nodes_ran))
    for test in dict.fromkeys(attempt.test for attempt in attempts if "failed" in attempt.statuses):
        own = [attempt for attempt in attempts if attempt.test == test]
        failed = [attempt for attempt in own if "failed" in attempt.statuses]
        found = finding(
            "error",
            "scenario-failed",
            f"The scenario `{test}` failed in {len(failed)} of {len(own)} attempts: {next(_reasons(failed))}",
            f"Watch its video in the report. All its evidence is in the scenario run {run.id}.",
            detail=folder.record(failed[0].key).evidence.trace,
        )
        journal.emit(Found(finding=found.model_copy(update={"level": SCENARIOS})))


def _reasons(attempts: Iterable[Attempt]) -> Iterator[str | None]:
    return (each.reason for attempt in attempts for each in (attempt, *attempt.children) if each.status == "failed")


def _rows(attempt: Attempt, video: str | None) -> Iterator[ScenarioResult]:
    fields = {"title", "status", "reason", "seconds"}
    yield ScenarioResult(key=attempt.key, video=video, **attempt.model_dump(include=fields))
    for child in attempt.children:
        yield ScenarioResult(key=attempt.key, child=child.name, **child.model_dump(include=fields))


def _video(folder: RunFolder, attempt: Attempt, lane_folder: Path) -> str | None:
    """Copy an attempt's video under the lane's `videos/`, where it is published and pruned. Return its path."""
    video = folder.files_of(attempt.key, attempt.take) / "video.mp4"
    if not video.is_file():
        return None
    (copy := lane_folder / "videos" / f"scenario-{attempt.key}" / "driver.mp4").parent.mkdir(parents=True)
    shutil.copyfile(video, copy)
    return copy.relative_to(lane_folder).as_posix()


def emit_server_log(executor: Executor, job: Job, journal: Journal, since: float) -> None:
    """Emit what ComfyUI logged after the lane's levels. A log that can't be read changes no verdict.

    `since` is the time at which the levels ended, on the journal's clock.
    """
    with (
        suppress(BrokenError, FileNotFoundError, ValidationError),
        received(executor.get("lane", job.places.events), job.limits.output_bytes) as archive,
    ):
        member = archive.next()
        lines = (member and member.isreg() and archive.extractfile(member)) or ()
        entries = (LaneEntry.model_validate_json(verified(job.signing_key, line.rstrip()) or b"") for line in lines)
        held = dropwhile(lambda e: not isinstance(e.event, LevelsEnded), entries)
        if first := next(held, None):
            for entry in held:
                if isinstance(entry.event, Log):
                    journal.emit(entry.event, min(since + entry.t - first.t, journal.now()))


def nodes_that_ran(executor: Executor, job: Job) -> tuple[str, ...]:
    """Return the node types that ran, from the probe's record of the lane's first and only ComfyUI process."""
    with (
        suppress(BrokenError, FileNotFoundError, ValueError, LookupError, TypeError),
        received(executor.get("lane", f"{job.places.work}/probe-1"), job.limits.output_bytes) as archive,
    ):
        member = archive.next()
        lines = (member and member.isreg() and archive.extractfile(member)) or ()
        started = (json.loads(line) for line in lines if line.startswith(b'{"kind": "node_started"'))
        return tuple(dict.fromkeys(str(each["node"]) for each in started))
    return ()
