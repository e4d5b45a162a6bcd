"""The sweeps of a logs folder in order, and which of them belong together as nights of the same test."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import LEDGER, Ledger
from comfy_test.host.features.sweep.status import runs_of

_SAME_TEST = ("--lane", "--levels", "--level")


def sweeps_in(logs: Path) -> list[Path]:
    """Return the folders of the sweeps in a logs folder, the one that began last first."""
    files = (file for file in logs.glob(f"sweep-*/{LEDGER}") if file.stat().st_size)
    return sorted((file.parent for file in files), key=_start_of, reverse=True)


def sweep_named(logs: Path, name: str) -> Path | None:
    """Return the folder of the sweep that was started with this --name. A damaged sweep beside it is no obstacle."""
    return next((folder for folder in sweeps_in(logs) if _first_line(folder).get("name") == name), None)


def last_used_sweep(logs: Path) -> Path | None:
    """Return the sweep of a logs folder that was last worked on, unless a single run there is newer."""
    folder = max(sweeps_in(logs), key=lambda each: (each / LEDGER).stat().st_mtime, default=None)
    if folder is None:
        return None
    ledger = Ledger(folder)
    own = {ledger.folder_of(placed) for placed in (*ledger.replaced, *ledger.placed.values())}
    others = (file for file in logs.glob("*/*/*/events.jsonl") if file.parent.parent not in own)
    return None if any(file.stat().st_mtime > (folder / LEDGER).stat().st_mtime for file in others) else folder


def previous_of(ledger: Ledger) -> Ledger | None:
    """Return the last earlier sweep of the same test that has most of this sweep's packs, and any verdict."""
    packs = set(ledger.asked[-1].packs)
    for other in _of_the_same_test(ledger):
        is_earlier = _start_of(other.folder) < _start_of(ledger.folder)
        has_most = 2 * len(packs.intersection(other.asked[-1].packs)) > len(packs)
        if is_earlier and has_most and any(run.results.verdict != "broken" for run in runs_of(other)):
            return other
    return None


def series_of(ledger: Ledger) -> Iterator[Ledger]:
    """Yield the sweeps of the same test that share most of their packs with this one, the newest first."""
    packs = set(ledger.asked[-1].packs)
    for other in _of_the_same_test(ledger):
        theirs = other.asked[-1].packs
        if 2 * len(packs.intersection(theirs)) > max(len(packs), len(theirs)):
            yield other


def _of_the_same_test(ledger: Ledger) -> Iterator[Ledger]:
    """Yield the readable sweeps beside a sweep that have its lanes and levels, the newest first."""
    settings = ledger.asked[-1].settings
    for folder in sweeps_in(ledger.folder.parent):
        try:
            other = Ledger(folder)
        except (ConfigError, OSError):  # The sweep is damaged, or is of a later release.
            continue
        if other.asked and all(other.asked[-1].settings.get(flag) == settings.get(flag) for flag in _SAME_TEST):
            yield other


def _start_of(folder: Path) -> tuple[str, int, str]:
    """Return a key that sorts sweeps by their start. A file's own time does not survive a copy."""
    return str(_first_line(folder).get("timestamp", "")), len(folder.name), folder.name


def _first_line(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError), (folder / LEDGER).open("rb") as lines:
        return dict(json.loads(lines.readline()))
    return {}
