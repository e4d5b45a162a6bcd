"""The removal of old sweeps for --keep. It removes only the files and runs that a sweep's own ledger accounts for."""

from __future__ import annotations

import shutil
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.baseline import BASELINE, ON_THE_NEW, ON_THE_OLD, REGRESSIONS, SUMMARY
from comfy_test.host.features.sweep.ledger import LEDGER, Ledger
from comfy_test.host.features.sweep.reports import MARKDOWN, PACK_LIST, PAGE
from comfy_test.host.features.sweep.resume import LOCK_FILE, locked_sweep
from comfy_test.host.features.sweep.series import series_of
from comfy_test.host.features.sweep.trials import TRIAL_LOG

_OWN_FILES = (PAGE, SUMMARY, BASELINE, REGRESSIONS, MARKDOWN, PACK_LIST, TRIAL_LOG, LEDGER)


def remove_old_sweeps(ledger: Ledger, keep: int, spared: Collection[Path]) -> list[str]:
    """Remove all but the newest `keep` sweeps of a sweep's series, and return the names of those removed.

    A sweep stays if it is this one, is in `spared`, is a link, or is still running.
    """
    removed = []
    for old in islice(series_of(ledger), keep, None):
        if not (old.folder.is_symlink() or old.folder in (ledger.folder, *spared)):
            with suppress(ConfigError):
                _remove(old)
                removed.append(old.folder.name)
    return removed


def _remove(ledger: Ledger) -> None:
    folder = ledger.folder
    with locked_sweep(folder):
        for inner in (folder / ON_THE_OLD, folder / ON_THE_NEW):
            if (inner / LEDGER).is_file() and not inner.is_symlink():
                _remove(Ledger(inner))
        for placed in (*ledger.replaced, *ledger.placed.values()):
            if (run := ledger.folder_of(placed)).resolve() == ledger.runs_folder.resolve() / placed.folder:
                _remove_run(run, placed.lanes)
        for name in _OWN_FILES:  # The ledger goes last, so that a removal that was cut short is taken up again.
            (folder / name).unlink(missing_ok=True)
    (folder / LOCK_FILE).unlink(missing_ok=True)
    _remove_if_empty(*folder.iterdir(), folder)


def _remove_run(run: Path, lanes: Collection[str]) -> None:
    found = [run / lane for lane in lanes if (run / lane / "events.jsonl").is_file() and not (run / lane).is_symlink()]
    for lane in found:
        shutil.rmtree(lane)
    if found:
        (run / PAGE).unlink(missing_ok=True)
    _remove_if_empty(run, run.parent)


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
