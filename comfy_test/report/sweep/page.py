"""Fills the sweep's page."""

from __future__ import annotations

from comfy_test.model.finding import counted, listed
from comfy_test.report.pages import page
from comfy_test.report.sweep.cells import STATUSES, Standing
from comfy_test.report.sweep.groups import by_cause, changes_between, places_in


def sweep_page(now: Standing, earlier: Standing | None = None) -> str:
    return page(
        "sweep.html",
        now=now,
        earlier=earlier,
        changes=earlier and changes_between(earlier, now),
        verdict=next(iter(now.counts)),
        lanes=list(dict.fromkeys(lane for row in now.rows for lane in row.cells)),
        rows=sorted(now.rows, key=lambda row: (STATUSES.index(row.status), row.name.casefold())),
        places=places_in(now),
        by_cause=by_cause,
        counted=counted,
        listed=listed,
    )
