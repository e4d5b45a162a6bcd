"""The Docker launcher of --watch, which keeps the lane of one run for the next run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Role
from comfy_test.executors.docker.engine import engine, engine_errors
from comfy_test.host.features.watch.affected import Contents, change_between, wheel_stamps
from comfy_test.host.io.archive import archive_of
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.delivery import INBOX, for_round
from comfy_test.host.lane.job import consume_events, deliver, entries_of
from comfy_test.host.launchers.docker.launcher import DockerLauncher, StartedLane
from comfy_test.host.pack.kept import locked
from comfy_test.host.request import Request
from comfy_test.model.event import LaneEntry, LaneReused
from comfy_test.model.job import Change
from comfy_test.model.result import TestResult


@dataclass
class _Kept:
    placed: StartedLane
    installed_by: str
    entries: Iterator[LaneEntry]
    contents: Contents
    run_id: str
    """The id of the last run in the lane."""
    results: TestResult | None = None
    rounds: int = 0


class WatchLauncher(DockerLauncher):
    """A Docker launcher that reuses its lane for as long as no new install is needed."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._held = ExitStack()
        self._kept: _Kept | None = None

    def run(self, attempt: LaneAttempt) -> None:
        """Run an attempt in the kept lane, or in a new lane if the change needs one."""
        besides = (wheel_stamps(attempt.resolver.request), *map(locked, attempt.peers))
        contents = Contents.of(attempt.plan, attempt.pack, besides)
        with engine_errors():
            kept, change = self._kept, self._change_to(contents)
            if kept and isinstance(change, Change):
                self._run_in_kept_lane(kept, attempt, contents, change)
            else:
                if kept:
                    attempt.journal.step(f"A new lane, as {change}")
                kept = self._begin(attempt, contents)
            attempt.keep_workspace(kept.placed.executor)

    def note(self, results: TestResult) -> None:
        """Remember a run's results, unless that run never reached the kept lane."""
        if self._kept and self._kept.run_id == results.run_id:
            self._kept.results = results

    def end(self) -> None:
        """Remove the kept lane."""
        self._kept = None
        self._held.close()

    def _change_to(self, contents: Contents) -> Change | str:
        if not (kept := self._kept) or not kept.results:
            return "the last run did not end"
        try:
            with engine_errors():
                roles: tuple[Role, ...] = ("lane", "sidecar") if kept.placed.job.sidecar else ("lane",)
                if not all(kept.placed.executor.state(role).running for role in roles):
                    return "the last lane has ended"
        except BrokenError:
            return "the last lane doesn't answer"
        return change_between(kept.contents, contents, kept.results)

    def _begin(self, attempt: LaneAttempt, contents: Contents) -> _Kept:
        self.end()
        placed = self._held.enter_context(
            self.placed(self._held.enter_context(engine(attempt.plan.spec.lane.engine)), attempt)
        )
        executor, job = placed.executor, placed.job
        self._kept = kept = _Kept(placed, attempt.run_id, entries_of(executor, job), contents, attempt.run_id)
        began = deliver(executor, job, attempt.inbox(job), attempt.journal)
        consume_events(kept.entries, executor, job, began, attempt.journal, attempt.folder)
        return kept

    def _run_in_kept_lane(self, kept: _Kept, attempt: LaneAttempt, contents: Contents, change: Change) -> None:
        kept.contents, kept.run_id, kept.results, kept.rounds = contents, attempt.run_id, None, kept.rounds + 1
        placed, journal, planned = kept.placed, attempt.journal, attempt.plan.job
        attempt.emit_images(placed.images)
        if placed.layer:
            journal.emit(placed.layer.used)
        journal.emit(LaneReused(installed_by=kept.installed_by, changed=(*change.changed, *change.removed)))
        news = {
            name: getattr(planned, name) for name in ("pack", "workflows", "cuda_workflows", "goldens", "secret_values")
        }
        job = placed.job.model_copy(update={**news, "change": change})
        with archive_of(for_round(job, attempt.pack, kept.rounds)) as archive:
            placed.executor.put("lane", INBOX, archive)
        consume_events(kept.entries, placed.executor, job, journal.now(), journal, attempt.folder)
