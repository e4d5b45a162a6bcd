"""The files that a sweep writes for its readers: its page, its JSON, and those that list its regressions."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from comfy_test.host.features.sweep.baseline import REGRESSIONS, SUMMARY, baseline_in, read_table, write_table
from comfy_test.host.features.sweep.blame import regressions_in
from comfy_test.host.features.sweep.ledger import Ledger
from comfy_test.host.features.sweep.series import series_of
from comfy_test.host.features.sweep.status import sweep_results_of
from comfy_test.model.stored import replacing
from comfy_test.report.sweep.cells import SweepResults
from comfy_test.report.sweep.changes import Changes, changes_between
from comfy_test.report.sweep.history import GENERATOR, history_page
from comfy_test.report.sweep.page import sweep_page
from comfy_test.report.sweep.regressions import Regressions, as_markdown, as_pack_list

PAGE, MARKDOWN, PACK_LIST, HISTORY = "index.html", "regressions.md", "regressions.txt", "sweeps.html"
_MOST_NIGHTS = 30


@dataclass(frozen=True)
class SweepReport:
    """A sweep's results, with its comparison if it has one."""

    results: SweepResults
    changes: Changes | None = None
    regressions: Regressions | None = None


def write_reports(ledger: Ledger) -> SweepReport:
    """Write a sweep's page and summary, and its regressions if it is compared with another sweep."""
    folder, now = ledger.folder, sweep_results_of(ledger)
    write_table(folder / SUMMARY, now)
    if (earlier := baseline_in(folder)) is None:
        _write(folder / PAGE, sweep_page(now))
        return SweepReport(now)
    changes = changes_between(earlier, now)
    found = regressions_in(ledger, now, earlier, changes)
    _write(folder / REGRESSIONS, found.model_dump_json(indent=2) + "\n")
    _write(folder / MARKDOWN, as_markdown(found))
    _write(folder / PACK_LIST, as_pack_list(found))
    _write(folder / PAGE, sweep_page(now, changes, found))
    return SweepReport(now, changes, found)


def write_history(ledger: Ledger) -> Path | None:
    """Write the page across the nights of a sweep's series beside it, and return its path.

    No page is written for a first night, or over a file that comfy-test did not write.
    """
    file = ledger.folder.parent / HISTORY
    if file.exists() and GENERATOR.encode() not in file.read_bytes():
        return None
    if not (file.exists() or any(islice(series_of(ledger), 1, None))):
        return None
    nights = islice(series_of(ledger), _MOST_NIGHTS)
    _write(
        file,
        history_page(
            (each.folder.name, read_table(each.folder / SUMMARY) or sweep_results_of(each)) for each in nights
        ),
    )
    return file


def _write(file: Path, text: str) -> None:
    with replacing(file) as draft:
        draft.write_bytes(text.encode(errors="replace"))
