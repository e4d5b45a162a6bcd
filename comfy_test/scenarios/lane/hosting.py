"""Starts a lane with the extension in it, and holds a sitting there once ComfyUI has loaded it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Pod
from comfy_test.executors.docker import DockerExecutor
from comfy_test.host.docker_site import DockerSite
from comfy_test.host.images.choose import Images
from comfy_test.host.images.wanted import Wanted
from comfy_test.host.journal import Journal, Listener
from comfy_test.host.output.recording import LaneRun, results_so_far
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker
from comfy_test.host.visit import LONGEST_SECONDS, require_docker_client
from comfy_test.host.world import World
from comfy_test.model.event import Entry, RunEnded, RunStarted
from comfy_test.model.finding import counted
from comfy_test.model.job import Job
from comfy_test.scenarios.board import Board
from comfy_test.scenarios.lane import sidecar
from comfy_test.scenarios.lane.images import image_on
from comfy_test.scenarios.lane.joining import join
from comfy_test.scenarios.lane.server_log import nodes_that_ran, pass_on_log
from comfy_test.scenarios.pack_folder import extension_of
from comfy_test.scenarios.supervisor import Sit, is_complete


def in_a_lane(request: Request, listeners: Sequence[Listener], board: Board, sit: Sit) -> LaneRun:
    require_docker_client()
    run, stay = board.folder.run(), _Stay(board, sit, request.secrets)
    request = replace(
        request,
        pack=str(extension_of(Path(run.catalogue.folder))),
        lanes=(run.lane,),
        levels=("registration",),
        install_as=("git",),
        download_cache=True,
    )
    for earlier in run.lane_folders[-1:]:  # A supervisor that was killed has left its lane.
        DockerSite(request).clear(Path(earlier))
    board.show(doing="Starting the lane")
    lane, *_ = run_on_docker(request, [*listeners, stay.listen], partial(_World, stay=stay))
    if not stay.began and not lane.results.interrupted:
        board.show(lane_failed=lane.results.verdict == "failed")
        cause = next((found.message for found in lane.results.findings if found.severity == "error"), None)
        board.fault(f"No test ran, as the lane did not come up: {cause or lane.results.reason} See {lane.folder}.")
    elif lane.results.reason and not (stay.ended or lane.results.interrupted):
        board.fault(lane.results.reason)
    return lane


class _Stay:
    def __init__(self, board: Board, sit: Sit, secrets: Mapping[str, str]) -> None:
        self.board, self._sit, self._secrets = board, sit, secrets
        self.image = ""
        self.began = self.ended = self._stopping = False

    def listen(self, entry: Entry) -> None:
        """Until the sitting begins, nothing else looks for a wish to stop."""
        if self.began or self._stopping or isinstance(entry.event, RunStarted | RunEnded):
            return
        self._stopping = self.board.folder.wish() == "stop"
        if self._stopping:
            raise KeyboardInterrupt

    def arrange(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        limits = job.limits.model_copy(update={"hold_seconds": LONGEST_SECONDS})
        return job.model_copy(update={"limits": limits}), replace(pod, sidecar_image=self.image)

    def use(self, executor: DockerExecutor, job: Job, journal: Journal, folder: Path) -> None:
        board, run = self.board, self.board.folder.run()
        board.folder.save_run(run.model_copy(update={"lane_folders": (*run.lane_folders, str(folder))}))
        if results_so_far(folder).verdict != "passed":
            return
        self.began, since = True, journal.now()
        place = sidecar.Sidecar(executor.name("sidecar"), journal, self._secrets, job.secret_values)
        journal.step(f"Running the scenarios in {run.browser}")
        place.furnish()
        board.show(container=executor.name("sidecar"))
        try:
            self._sit(sidecar.site_folder_of(board.folder), place, sidecar.ADDRESS, sidecar.LEDGER_FOLDER)
        finally:
            board.show(container=None)
            journal.mask_file(board.folder.log)
            pass_on_log(executor, job, journal, since)
            join(board.folder, journal, folder, nodes_that_ran(executor, job))
        self.ended = True
        attempts = board.attempts.values()
        if broken := sum("broken" in attempt.statuses for attempt in attempts):
            cause = next(o.reason for a in attempts for o in (a, *a.children) if o.status == "broken")
            raise BrokenError(f"{counted(broken, 'attempt')} of the scenarios broke. {cause}")
        if not is_complete(board):
            raise BrokenError(f"The scenario run {run.id} has attempts left. Resume it.")
        if all(attempt.status == "skipped" for attempt in attempts):
            raise BrokenError("Every attempt of the scenarios was skipped.")


class _World(World):
    def __init__(self, request: Request, scratch: Path, stay: _Stay) -> None:
        super().__init__(request, scratch)
        self.stay = self._stay = stay

    def wanted(self, wanted: Wanted, journal: Journal) -> Wanted:
        return replace(wanted, browser=True)

    def images(self, client: DockerClient, wanted: Wanted, journal: Journal) -> Images:
        images = super().images(client, wanted, journal)
        assert images.locked.sidecar is not None
        browser = self._stay.board.folder.run().browser
        self._stay.image = image_on(client, images.locked.sidecar.tag, browser, wanted.sources, journal)
        return images
