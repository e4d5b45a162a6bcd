"""Renders the page across the nights of a sweep, which says since when each lane has been failing."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from comfy_test.model.finding import counted
from comfy_test.report.pages import page
from comfy_test.report.sweep.cells import IDLE_PASS, SweepResults

GENERATOR = "comfy-test page across sweeps"
"""The text in the page's head that distinguishes it from a file of the user's."""
_PASSES = ("passed", IDLE_PASS)


@dataclass(frozen=True)
class Night:
    """One sweep, without its rows."""

    folder: str
    timestamp: str
    comfyui: str
    labels: dict[str, int]


@dataclass
class LaneNights:
    """The results of one pack on one lane, by the number of the night. The newest night is 0."""

    name: str
    key: str
    lane: str
    nights: dict[int, tuple[str, tuple[str, ...]]] = field(default_factory=dict)
    """Each night's label, with the address of its run unless it passed."""
    message: str = ""
    """The first cause of the newest failure."""

    @property
    def failing_since(self) -> int | None:
        """The first night of the failure that still lasts, or None. A night with no verdict ends no failure."""
        since = None
        for night, (status, _) in self.nights.items():
            if status in _PASSES:
                break
            since = night if status == "failed" else since
        return since

    @property
    def has_passed(self) -> bool:
        """Whether the lane passed on any night. If not, its failure may be older than the first."""
        return any(status in _PASSES for status, _ in self.nights.values())


def history_page(sweeps: Iterable[tuple[str, SweepResults]]) -> str:
    """Return the HTML for sweeps with their folders' names, the newest first. Only one is in memory at a time."""
    nights: list[Night] = []
    lanes: dict[tuple[str, str], LaneNights] = {}
    for number, (folder, results) in enumerate(sweeps):
        nights.append(Night(folder, results.timestamp, next(iter(results.comfyui), ""), results.labels))
        for row in results.rows:
            for lane, cell in row.cells.items():
                if number == 0:
                    lanes[row.key, lane] = LaneNights(row.name, row.key, lane)
                if found := lanes.get((row.key, lane)):
                    found.nights[number] = (cell.label, () if cell.status == "passed" else cell.address)
                    if cell.status == "failed" and cell.causes:
                        found.message = found.message or cell.causes[0][1]
    shown = [each for each in lanes.values() if any(status not in _PASSES for status, _ in each.nights.values())]
    shown.sort(key=lambda each: (each.failing_since is None, each.failing_since, each.name.casefold()))
    return page(
        "sweeps.html",
        generator=GENERATOR,
        nights=nights,
        lanes=shown,
        failing=sum(each.failing_since is not None for each in shown),
        always_passed=len(lanes) - len(shown),
        idle_pass=IDLE_PASS,
        counted=counted,
    )
