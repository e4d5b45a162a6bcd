"""Renders a published site's index pages and status badges.

An index page lists the lanes of each branch, and shows the report that a link names in a frame. A badge is green only
if every lane passed in a run that fully tested its commit, and a node ran in one of them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from urllib.parse import quote

from comfy_test.report.dashboard_data import Branch, PublishedRun
from comfy_test.report.pages import page
from comfy_test.report.visible import shortened, visible

SITE_SCHEMA = 1
_LOWEST_BAR = 15
_LABEL = "comfy-test"
_COLOURS = {"passed": "#17752f", "failed": "#c4202b", "broken": "#7b3fc4", "partial": "#855d00"}
_ORDER = ("failed", "broken", "passed", "partial", "outdated", "unreadable", "not run")
_LETTER_WIDTH = 6.3
_PADDING = 6


def root_page(title: str, branches: Sequence[Branch]) -> str:
    """Return the HTML of the site's top page, which lists every branch."""
    return _page(title, branches, at_root=True)


def branch_page(title: str, branch: Branch) -> str:
    """Return the HTML of one branch's page."""
    return _page(title, [branch], at_root=False)


def _page(title: str, branches: Sequence[Branch], at_root: bool) -> str:
    def path(branch: Branch, *names: str) -> str:
        return "/".join(quote(name, safe="+", errors="replace") for name in ((branch.name,) if at_root else ()) + names)

    tools = {
        "path": path,
        "branch_status": branch_status,
        "when": _when,
        "took": _took,
        "bars": _bars,
        "short": shortened,
    }
    return visible(page("dashboard.html", schema=SITE_SCHEMA, title=title, branches=branches, at_root=at_root, **tools))


def _when(run: PublishedRun) -> str:
    return f"{run.timestamp:%Y-%m-%d %H:%M} UTC" if run.timestamp else ""


def _took(run: PublishedRun) -> str:
    if run.duration_seconds is None:
        return ""
    minutes, seconds = divmod(round(run.duration_seconds), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def _bars(runs: Sequence[PublishedRun]) -> list[tuple[PublishedRun, int]]:
    """Pair each run with the height of its bar, as a percentage of the longest run's bar."""
    longest = max((run.duration_seconds or 0 for run in runs), default=0) or 1
    return [(run, max(_LOWEST_BAR, round(100 * (run.duration_seconds or 0) / longest))) for run in runs]


def branch_status(branch: Branch) -> tuple[str, str]:
    """Return the state that decides a branch's colour, and a short text that sums up its lanes."""
    counts = Counter[str](lane.state for lane in branch.lanes)
    present = [state for state in _ORDER if counts[state]]
    words = present if len(present) == 1 else [f"{counts[state]} {state}" for state in present]
    if present[0] in ("failed", "broken"):
        return present[0], ", ".join(words)
    caveats = [lane.caveat for lane in branch.lanes if lane.state == "passed"]
    if caveats and all(caveats):
        return "partial", ", ".join([*words, f"but {caveats[0]}"])
    return "passed" if present == ["passed"] else "partial", ", ".join(words)


def badge_svg(branch: Branch) -> str:
    """Return a branch's status badge as SVG."""
    tone, words = branch_status(branch)
    left, right = (round(len(text) * _LETTER_WIDTH) + 2 * _PADDING for text in (_LABEL, words))
    sizes = {"left": left, "right": right, "padding": _PADDING}
    return page("dashboard_badge.svg", label=_LABEL, words=words, colour=_COLOURS[tone], **sizes)
