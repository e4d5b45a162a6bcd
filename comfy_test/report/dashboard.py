"""A site's index pages: branches by lanes, and a frame for the report that a link names."""

from __future__ import annotations

from collections.abc import Sequence
from urllib.parse import quote

from comfy_test.report.badge import standing
from comfy_test.report.dashboard_data import Branch, Run
from comfy_test.report.pages import page
from comfy_test.report.visible import shortened, visible

SITE_SCHEMA = 1
_LOWEST_BAR = 15


def root_page(title: str, branches: Sequence[Branch]) -> str:
    return _page(title, branches, at_root=True)


def branch_page(title: str, branch: Branch) -> str:
    return _page(title, [branch], at_root=False)


def _page(title: str, branches: Sequence[Branch], at_root: bool) -> str:
    def path(branch: Branch, *names: str) -> str:
        return "/".join(quote(name, safe="+", errors="replace") for name in ((branch.name,) if at_root else ()) + names)

    tools = {"path": path, "standing": standing, "when": _when, "took": _took, "bars": _bars, "short": shortened}
    return visible(page("dashboard.html", schema=SITE_SCHEMA, title=title, branches=branches, at_root=at_root, **tools))


def _when(run: Run) -> str:
    return f"{run.timestamp:%Y-%m-%d %H:%M} UTC" if run.timestamp else ""


def _took(run: Run) -> str:
    if run.duration_seconds is None:
        return ""
    minutes, seconds = divmod(round(run.duration_seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _bars(runs: Sequence[Run]) -> list[tuple[Run, int]]:
    """Each run with its height, in percent of the longest's."""
    longest = max((run.duration_seconds or 0 for run in runs), default=0) or 1
    return [(run, max(_LOWEST_BAR, round(100 * (run.duration_seconds or 0) / longest))) for run in runs]
