"""The status of a sweep, which is read from its lanes' folders one at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import LEDGER, Ledger
from comfy_test.host.features.sweep.pack_list import WHOLE_REGISTRY
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.checkout import url_of
from comfy_test.model.lock import LOCK, Lock
from comfy_test.model.result import TestResult
from comfy_test.model.stored import read_stored
from comfy_test.report.sweep.cells import Cell, Row, SweepResults, cell_of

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
    folder = folder.expanduser().resolve()
    ledger = Ledger(folder) if (folder / LEDGER).is_file() else None
    if not (ledger and ledger.asked):
        raise ConfigError(f"{folder} is not a sweep's folder: it has no {LEDGER}.")
    return ledger


def lock_in(lane: Path) -> Lock | None:
    """Return a lane's lock, or None if it has none."""
    return read_stored(Lock, (lane / LOCK).read_bytes(), str(lane / LOCK)) if (lane / LOCK).is_file() else None


def runs_of(ledger: Ledger) -> Iterator[LaneRun]:
    """Yield the finished lanes of a sweep, in the order of its packs."""
    for key in ledger.asked[-1].packs:
        for folder in ledger.lanes_of(key).values():
            if results := results_in(folder):
                yield LaneRun(folder, results)


def exact_name_in(ledger: Ledger, key: str, commit: str | None) -> str:
    """Return a pack at the commit or version that a sweep tested, as a line of --packs-from."""
    if (placed := ledger.placed.get(key)) and placed.exact:
        return placed.exact
    return f"{key}@{commit}" if commit and url_of(key) else key  # Format 1 has only the key.


def sweep_results_of(ledger: Ledger) -> SweepResults:
    """Return a sweep's table of packs and lanes. Each address is relative to the sweep's folder."""
    asked, rows = ledger.asked[-1], []
    for key in asked.packs:
        cells = {name: _cell(lane, ledger.folder) for name, lane in ledger.lanes_of(key).items()}
        if key.startswith(f"{WHOLE_REGISTRY}:"):  # Such a pack has a version in place of a commit.
            cells = {name: replace(cell, pack_commit=exact_name_in(ledger, key, None)) for name, cell in cells.items()}
        rows.append(Row(key, cells or dict.fromkeys(asked.settings["--lane"], Cell("not run"))))
    name, timestamp = ledger.folder.name, ledger.asked[0].timestamp
    return SweepResults(name, timestamp, tuple(rows), asked.left_out, tuple(ledger.notes), ledger.stopped)


def address_of(path: Path, seen_from: Path) -> tuple[str, ...]:
    """Return the parts of the relative path from a folder to `path`, or no parts if there is no such path."""
    try:
        return Path(os.path.relpath(path, seen_from)).parts
    except ValueError:  # On Windows, a folder on another drive has no relative path.
        return ()


def _cell(lane: Path, seen_from: Path) -> Cell:
    results = results_in(lane)
    return cell_of(results, address_of(lane, seen_from)) if results else Cell("not run")
