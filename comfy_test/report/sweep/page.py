"""Renders a sweep's page, with its failures grouped by cause and its changes since an earlier sweep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from comfy_test.model.finding import counted, listed
from comfy_test.report.pages import page
from comfy_test.report.sweep.cells import STATUSES, Cause, Cell, Row, SweepResults

_VERDICTS = ("passed", "failed")


@dataclass(frozen=True)
class SweepLane:
    """One pack on one lane, with its result in the earlier sweep if it has one."""

    row: Row
    lane: str
    was: Cell | None = None

    @property
    def cell(self) -> Cell:
        """The result in the current sweep."""
        return self.row.cells[self.lane]

    @property
    def pack_changed(self) -> bool:
        """Whether the pack's commit changed between the sweeps, so that ComfyUI is not the only difference."""
        return self.was is not None and self.was.pack_commit != self.cell.pack_commit

    @property
    def lost_nodes(self) -> list[str]:
        """The nodes that the pack registered in the earlier sweep and no longer registers."""
        if self.was is None or self.cell.registered is None:
            return []
        return sorted(set(self.was.registered or ()) - set(self.cell.registered))


@dataclass
class Changes:
    """The lanes of a sweep, grouped by how they changed since an earlier sweep."""

    newly_failing: list[SweepLane] = field(default_factory=list)
    failing_otherwise: list[SweepLane] = field(default_factory=list)
    """The lanes that also failed before, but now have a new cause."""
    losing_nodes: list[SweepLane] = field(default_factory=list)
    """The lanes that no longer register some of their nodes, and are in neither list above."""
    fixed: list[SweepLane] = field(default_factory=list)
    not_compared: list[SweepLane] = field(default_factory=list)
    """The lanes for which one of the sweeps has no verdict."""
    unchanged: int = 0


def lanes_in(results: SweepResults) -> Iterator[SweepLane]:
    """Return every lane of every pack in a sweep."""
    return (SweepLane(row, lane) for row in results.rows for lane in row.cells)


def by_cause(places: Iterable[SweepLane]) -> list[tuple[Cause, int, list[tuple[SweepLane, str]]]]:
    """Group lanes by their new causes of failure. Return each cause with its number of packs and its lanes.

    The packs' own faults come before broken runs, and the most common causes come first.
    """
    groups: dict[Cause, list[tuple[SweepLane, str]]] = {}
    for place in places:
        old = dict(place.was.causes) if place.was else {}
        for cause, message in place.cell.causes:
            if cause not in old:
                groups.setdefault(cause, []).append((place, message))
    counted = [(cause, len({place.row.key for place, _ in members}), members) for cause, members in groups.items()]
    return sorted(counted, key=lambda group: (group[0].code == "broken", -group[1], group[0].code))


def changes_between(earlier: SweepResults, now: SweepResults) -> Changes:
    """Compare each lane of a sweep with the same lane of an earlier sweep."""
    before, changes = {row.key: row.cells for row in earlier.rows}, Changes()
    for found in lanes_in(now):
        was, cell = before.get(found.row.key, {}).get(found.lane), found.cell
        place = SweepLane(found.row, found.lane, was)
        if was is None or was.status not in _VERDICTS or cell.status not in _VERDICTS:
            changes.not_compared.append(place)
        elif (was.status, cell.status) == ("passed", "failed"):
            changes.newly_failing.append(place)
        elif dict(cell.causes).keys() - dict(was.causes).keys():
            changes.failing_otherwise.append(place)
        elif place.lost_nodes:
            changes.losing_nodes.append(place)
        elif was.status != cell.status:
            changes.fixed.append(place)
        else:
            changes.unchanged += 1
    return changes


def sweep_page(now: SweepResults, earlier: SweepResults | None = None) -> str:
    """Return the HTML of a sweep's page, with the changes since `earlier` if that is given."""
    return page(
        "sweep.html",
        now=now,
        earlier=earlier,
        changes=earlier and changes_between(earlier, now),
        verdict=next(iter(now.labels)),
        lanes=list(dict.fromkeys(lane for row in now.rows for lane in row.cells)),
        rows=sorted(now.rows, key=lambda row: (STATUSES.index(row.status), row.name.casefold())),
        places=lanes_in(now),
        by_cause=by_cause,
        counted=counted,
        listed=listed,
    )
