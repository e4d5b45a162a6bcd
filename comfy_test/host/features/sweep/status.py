"""The status of a sweep, which is read from its lanes' folders one at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import LEDGER, Ledger
from comfy_test.host.output.recording import LaneRun
from comfy_test.model.result import TestResult
from comfy_test.model.stored import read_stored
from comfy_test.report.sweep.cells import Cell, Row, SweepResults, cell_of
from comfy_test.report.sweep.page import sweep_page

_LAST_WRITTEN = "junit.xml"


def results_in(lane: Path) -> TestResult | None:
    """Return a lane's results, or None if its folder was not written completely."""
    try:
        if (lane / _LAST_WRITTEN).stat().st_size:
            return read_stored(TestResult, (lane / "results.json").read_bytes(), str(lane / "results.json"))
    except FileNotFoundError:
        pass
    return None


def ledger_in(folder: Path) -> Ledger:
    """Read the sweep.jsonl in a sweep's folder, or raise ConfigError if there is none."""
    ledger = Ledger(folder) if (folder / LEDGER).is_file() else None
    if not (ledger and ledger.asked):
        raise ConfigError(f"{folder} is not a sweep's folder: it has no {LEDGER}.")
    return ledger


def runs_of(ledger: Ledger) -> Iterator[LaneRun]:
    """Yield the finished lanes of a sweep, in the order of its packs."""
    for key in ledger.asked[-1].packs:
        placed = ledger.placed.get(key)
        for folder in [ledger.folder_of(placed) / lane for lane in placed.lanes] if placed else ():
            if results := results_in(folder):
                yield LaneRun(folder, results)


def sweep_results_of(ledger: Ledger, seen_from: Path | None = None) -> SweepResults:
    """Return a sweep's table of packs and lanes. Links are relative to `seen_from`, or else to the sweep's folder."""
    asked, rows = ledger.asked[-1], []
    for key in asked.packs:
        cells = dict.fromkeys(asked.settings["--lane"], Cell("not run"))
        if placed := ledger.placed.get(key):
            folders = (ledger.folder_of(placed) / lane for lane in placed.lanes)
            cells = {lane.name: _cell(lane, seen_from or ledger.folder) for lane in folders}
        rows.append(Row(key, cells))
    return SweepResults(ledger.folder.name, ledger.asked[0].timestamp, tuple(rows), asked.left_out)


def write_sweep_page(ledger: Ledger, against: Ledger | None = None) -> tuple[SweepResults, SweepResults | None]:
    """Write a sweep's index.html. Return its status, and that of the sweep that it is compared with."""
    now, earlier = sweep_results_of(ledger), sweep_results_of(against, ledger.folder) if against else None
    (ledger.folder / "index.html").write_bytes(sweep_page(now, earlier).encode(errors="replace"))
    return now, earlier


def _cell(lane: Path, seen_from: Path) -> Cell:
    try:
        address = Path(os.path.relpath(lane, seen_from)).parts
    except ValueError:  # On Windows, a folder on another drive has no relative path.
        address = ()
    results = results_in(lane)
    return cell_of(results, address) if results else Cell("not run")
