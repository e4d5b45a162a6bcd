"""Pure functions that group a sweep's lanes by their causes of failure, and by their changes since another sweep."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from comfy_test.report.sweep.cells import Cause, Cell, Row, SweepResults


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
        return _lost_nodes(self.was, self.cell) if self.was else []


@dataclass
class Changes:
    """The lanes of a sweep, grouped by how they changed since an earlier sweep."""

    newly_failing: list[SweepLane] = field(default_factory=list)
    losing_nodes: list[SweepLane] = field(default_factory=list)
    """The lanes that no longer register some of their nodes, and are not in the list above."""
    failing_otherwise: list[SweepLane] = field(default_factory=list)
    """The lanes that also failed before, but now have a new cause."""
    fixed: list[SweepLane] = field(default_factory=list)
    not_compared: list[SweepLane] = field(default_factory=list)
    """The lanes for which one of the sweeps has no verdict."""
    unchanged: int = 0

    @property
    def regressions(self) -> list[SweepLane]:
        """The lanes that passed and now fail, and those that have lost nodes."""
        return [*self.newly_failing, *self.losing_nodes]

    @property
    def newly_broken(self) -> list[SweepLane]:
        """The lanes that passed in the earlier sweep itself, and have no verdict now."""
        return [each for each in self.not_compared if each.was and each.was.status == "passed" and not each.was.carried]

    @property
    def counts(self) -> dict[str, int]:
        """The number of lanes in each group."""
        groups = {name: getattr(self, name) for name in ("regressions", "failing_otherwise", "fixed", "not_compared")}
        return {name: len(lanes) for name, lanes in groups.items()} | {"unchanged": self.unchanged}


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
        if was is None or not (was.has_verdict and cell.has_verdict):
            changes.not_compared.append(place)
        elif (was.status, cell.status) == ("passed", "failed"):
            changes.newly_failing.append(place)
        elif place.lost_nodes:
            changes.losing_nodes.append(place)
        elif dict(cell.causes).keys() - dict(was.causes).keys():
            changes.failing_otherwise.append(place)
        elif was.status != cell.status:
            changes.fixed.append(place)
        else:
            changes.unchanged += 1
    return changes


def is_regression(was: Cell, now: Cell) -> bool:
    """Return whether a lane passed and now fails, or has lost nodes."""
    return (was.status, now.status) == ("passed", "failed") or bool(_lost_nodes(was, now))


def _lost_nodes(was: Cell, now: Cell) -> list[str]:
    return [] if now.registered is None else sorted(set(was.registered or ()) - set(now.registered))
