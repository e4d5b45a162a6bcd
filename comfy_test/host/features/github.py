"""The job summary and annotations that a command writes in a GitHub Actions job."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.settings.sources import Sources
from comfy_test.model.result import TestResult
from comfy_test.report.github import (
    MOST_BYTES,
    Annotation,
    annotations_for,
    lane_summary,
    not_run_summary,
    within_limits,
)

_VERDICT_BYTES = 2**16


def summarise_runs(runs: Sequence[TestResult], pack: str) -> list[Annotation]:
    """Add the runs to the job's summary, and return the annotations to print."""
    room = MOST_BYTES - _VERDICT_BYTES - _summary_bytes()
    _add_to_summary(lane_summary(results, room // len(runs)) for results in runs)
    return annotations_for(runs, _prefix_of(Path(pack).expanduser()))


def summarise_not_run(reasons: Mapping[str, str]) -> list[Annotation]:
    """Add the lanes that did not run to the job's summary, and return the warnings to print."""
    if reasons:
        _add_to_summary([not_run_summary(reasons)])
    return within_limits([Annotation("warning", f"{lane} was not run", why) for lane, why in reasons.items()])


def _summary_bytes() -> int:
    with suppress(KeyError, OSError):
        return Path(os.environ["GITHUB_STEP_SUMMARY"]).stat().st_size
    return 0


def _add_to_summary(blocks: Iterable[str]) -> None:
    # A summary that can't be written is no reason to lose the verdict's exit code.
    with suppress(KeyError, OSError), Path(os.environ["GITHUB_STEP_SUMMARY"]).open("ab") as summary:
        summary.write("".join(blocks).encode())


def _prefix_of(pack: Path) -> str | None:
    """Return the path from the repository's root to a pack that is checked out here."""
    if not pack.is_dir():
        return None
    try:
        return Git(Sources())("rev-parse", "--show-prefix", cwd=pack)
    except (GitError, BrokenError):
        workspace, folder = Path(os.environ.get("GITHUB_WORKSPACE", "")).resolve(), pack.resolve()
        if not folder.is_relative_to(workspace):
            return None
        return "".join(f"{part}/" for part in folder.relative_to(workspace).parts)
