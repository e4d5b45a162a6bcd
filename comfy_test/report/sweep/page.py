"""Renders a sweep's page, with its failures grouped by cause and its changes since an earlier sweep."""

from __future__ import annotations

from comfy_test.model.finding import counted
from comfy_test.report.pages import page
from comfy_test.report.sweep.cells import STATUSES, SweepResults
from comfy_test.report.sweep.changes import Changes, by_cause, lanes_in
from comfy_test.report.sweep.regressions import BLAMES, Regressions


def sweep_page(now: SweepResults, changes: Changes | None = None, found: Regressions | None = None) -> str:
    """Return the HTML of a sweep's page, with its changes and regressions if it is compared with another."""
    return page(
        "sweep.html",
        now=now,
        changes=changes,
        found=found,
        blames=BLAMES,
        verdict="broken" if now.stopped else next(iter(now.labels), "not run"),
        lanes=list(dict.fromkeys(lane for row in now.rows for lane in row.cells)),
        rows=sorted(now.rows, key=lambda row: (STATUSES.index(row.status), row.name.casefold())),
        places=lanes_in(now),
        by_cause=by_cause,
        counted=counted,
    )
