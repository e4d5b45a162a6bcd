"""A run's verdict, and what `--json` prints of it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from comfy_test.scenarios.model.run import Attempt, Progress
from comfy_test.scenarios.store import RunFolder


def verdict_of(progress: Progress, attempts: Iterable[Attempt]) -> str:
    """`interrupted` if the run has attempts left, and no fault stopped it. One that tested nothing has not passed."""
    seen = {status for attempt in attempts for status in attempt.statuses}
    if progress.state != "finished" and not progress.reason:
        return "interrupted"
    if "failed" in seen or progress.lane_failed:
        return "failed"
    return "broken" if progress.reason or "broken" in seen or "passed" not in seen else "passed"


def as_json(folder: RunFolder, with_attempts: bool = True) -> dict[str, Any]:
    run, progress, attempts = folder.run(), folder.progress(), folder.attempts().values()
    return {
        **run.model_dump(mode="json", exclude={"catalogue", "copy_name"}),
        "pack": run.catalogue.pack.title,
        "verdict": None if progress.live else verdict_of(progress, attempts),
        **progress.model_dump(mode="json", include={"state", "planned", "counts", "reason", "pack_error", "notes"}),
        **({"attempts": [attempt.model_dump(mode="json") for attempt in attempts]} if with_attempts else {}),
        "dir": str(folder.path),
    }
