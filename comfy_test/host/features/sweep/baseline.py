"""The two tables that a sweep's folder stores: its own results, and the earlier results that it is compared with.

With these files a sweep keeps its comparison after the earlier sweep is removed, or after it is copied alone.
"""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from comfy_test.host.features.sweep.ledger import Ledger
from comfy_test.host.features.sweep.status import address_of, sweep_results_of
from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored, replacing
from comfy_test.report.sweep.cells import Cell, Row, SweepResults
from comfy_test.report.sweep.regressions import Regressions

SUMMARY, BASELINE, REGRESSIONS = "summary.json", "against.json", "regressions.json"
ON_THE_OLD, ON_THE_NEW = "again-old", "again-new"
"""The folders of the second runs of a sweep's regressions. Each is a small sweep."""


class _Table(Data):
    schema_version: int = Field(default=1, alias="schema")
    sweep: SweepResults


def read_table(file: Path) -> SweepResults | None:
    """Return the results in a summary.json or an against.json, or None if there is no such file."""
    return read_stored(_Table, file.read_bytes(), str(file)).sweep if file.is_file() else None


def write_table(file: Path, results: SweepResults) -> None:
    """Write a sweep's results as JSON."""
    with replacing(file) as draft:
        draft.write_bytes(_Table(sweep=results).model_dump_json().encode())


def read_regressions(folder: Path) -> Regressions | None:
    """Return the regressions that a sweep's folder has stored, or None if it was compared with no other."""
    file = folder / REGRESSIONS
    return read_stored(Regressions, file.read_bytes(), str(file)) if file.is_file() else None


def compare_with(earlier: Ledger, folder: Path) -> None:
    """Store an earlier sweep's results as those that the sweep in `folder` is compared with.

    A lane that had no verdict then, or that failed only by chance, keeps the result that it was itself compared with.
    Otherwise one bad night would hide a regression for good.
    """
    then, before = sweep_results_of(earlier), read_table(earlier.folder / BASELINE)
    older = {row.key: row.cells for row in before.rows} if before else {}
    stored = read_regressions(earlier.folder)
    flaky = {each.run_id for each in stored.regressions if each.blame == "flaky"} if stored else set()

    def chosen(row: Row, lane: str) -> Cell:
        cell, fallback = row.cells[lane], older.get(row.key, {}).get(lane)
        if fallback and (not cell.has_verdict or cell.run_id in flaky):
            cell = replace(fallback, carried=True)
        return replace(cell, address=cell.address and address_of(earlier.folder.joinpath(*cell.address), folder))

    rows = tuple(Row(row.key, {lane: chosen(row, lane) for lane in row.cells}) for row in then.rows)
    replaced = read_table(folder / BASELINE)
    if replaced and replaced.timestamp != then.timestamp:  # The second runs were on another sweep's images.
        shutil.rmtree(folder / ON_THE_OLD, ignore_errors=True)
    write_table(folder / BASELINE, SweepResults(then.name, then.timestamp, rows))


def baseline_in(folder: Path) -> SweepResults | None:
    """Return the results that a sweep is compared with. A run that is no longer there has no address."""

    def checked(cell: Cell) -> Cell:
        is_there = cell.address and folder.joinpath(*cell.address, "results.json").is_file()
        return cell if is_there else replace(cell, address=())

    if (table := read_table(folder / BASELINE)) is None:
        return None
    rows = (Row(row.key, {lane: checked(cell) for lane, cell in row.cells.items()}) for row in table.rows)
    return replace(table, rows=tuple(rows))
