"""A run's results, told as events of the lane that it had."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from comfy_test.host.journal import Journal
from comfy_test.model.event import Found, ScenarioResult, ScenariosRan
from comfy_test.model.finding import SCENARIOS, finding
from comfy_test.scenarios.model.run import Attempt
from comfy_test.scenarios.store import RunFolder


def join(folder: RunFolder, journal: Journal, lane_folder: Path, nodes_ran: tuple[str, ...]) -> None:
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
    told = {"title", "status", "reason", "seconds"}
    yield ScenarioResult(key=attempt.key, video=video, **attempt.model_dump(include=told))
    for child in attempt.children:
        yield ScenarioResult(key=attempt.key, child=child.name, **child.model_dump(include=told))


def _video(folder: RunFolder, attempt: Attempt, lane_folder: Path) -> str | None:
    """Under `videos/`, to be published and pruned with the lane's own."""
    video = folder.files_of(attempt.key, attempt.take) / "video.mp4"
    if not video.is_file():
        return None
    (copy := lane_folder / "videos" / f"scenario-{attempt.key}" / "driver.mp4").parent.mkdir(parents=True)
    shutil.copyfile(video, copy)
    return copy.relative_to(lane_folder).as_posix()
