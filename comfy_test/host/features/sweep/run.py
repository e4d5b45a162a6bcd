"""The main steps of a sweep: open it, run its packs, run its regressions again, report, and remove old sweeps."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED, ConfigError, TestError
from comfy_test.host.features.sweep.baseline import ON_THE_NEW, ON_THE_OLD, baseline_in, compare_with
from comfy_test.host.features.sweep.keep import remove_old_sweeps
from comfy_test.host.features.sweep.ledger import Ledger
from comfy_test.host.features.sweep.pack_list import PackList, each_once, key_of
from comfy_test.host.features.sweep.repeat import Repeat
from comfy_test.host.features.sweep.reports import SweepReport, write_history, write_reports
from comfy_test.host.features.sweep.resume import as_begun, asking, opened, opened_at
from comfy_test.host.features.sweep.series import previous_of
from comfy_test.host.features.sweep.status import exact_name_in, sweep_results_of
from comfy_test.host.features.sweep.sweep import Sweep
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.request import Request
from comfy_test.host.run import exit_code_of
from comfy_test.model.event import Entry
from comfy_test.model.finding import counted, listed
from comfy_test.report.sweep.changes import changes_between

PREVIOUS = "previous"
"""The value of --against that means the last sweep of the same packs."""
_M_ARENA_MAX = -8
"""The parameter of glibc's `mallopt` that limits the number of heaps."""


class SweepProgress(Protocol):
    """The receiver of a sweep's events and messages."""

    def __call__(self, entry: Entry) -> None:
        """Take one event of a lane."""

    def say(self, text: str) -> None:
        """Take one sentence about the whole sweep."""

    def expect(self, lanes: int) -> None:
        """Take the number of lanes that are about to run."""

    def ended(self, run: LaneRun) -> None:
        """Take a finished lane."""


@dataclass(frozen=True)
class SweepRequest:
    """What the user asked of a sweep, beyond the request that its packs share."""

    packs: PackList
    resume: bool = False
    name: str | None = None
    repeats: Ledger | None = None
    against: Ledger | None = None
    against_previous: bool = False
    keep: int | None = None

    def packs_by_key(self) -> dict[str, str]:
        """Return the packs to test. For a repeat they are the earlier sweep's, or those of them that the user names."""
        if (earlier := self.repeats) is None:
            return each_once(self.packs.packs)
        known = dict.fromkeys(earlier.asked[-1].packs)
        keys = list(dict.fromkeys(map(key_of, self.packs.packs))) or list(known)
        if unknown := [key for key in keys if key not in known]:
            raise ConfigError(f"{earlier.folder} did not test {listed(unknown)}. With --from, name only its own packs.")
        return {key: exact_name_in(earlier, key, None) for key in keys}


@dataclass(frozen=True)
class SweepOutcome:
    """How a sweep ended."""

    ledger: Ledger
    report: SweepReport
    exit_code: int
    history: Path | None
    """The page across nights, if there is one."""


def run_sweep(launcher: Launcher, request: Request, asked: SweepRequest, progress: SweepProgress) -> SweepOutcome:
    """Run or resume a sweep, and write its reports even if it is interrupted."""
    packs, repeat = asked.packs_by_key(), Repeat(asked.repeats) if asked.repeats else None
    if platform.libc_ver()[0] == "glibc":
        # Each lane has a thread, and glibc would give threads heaps of their own, which never shrink.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    launcher.check()
    line = asking(request, packs, asked.repeats, left_out=asked.packs.left_out, name=asked.name)
    with opened(request, line, asked.resume) as ledger:
        progress.say(f"{'Resuming' if ledger.placed else 'Sweeping'} {counted(len(packs), 'pack')}: {ledger.folder}")
        if line.left_out:
            progress.say(f"Left out, as the list gives nothing to fetch: {listed(line.left_out)}.")
        request, compares = as_begun(request, ledger), _choose_baseline(ledger, asked, progress)
        try:
            error = _run(launcher, request, ledger, packs, repeat, progress)
            if compares and not error:
                _run_regressions_again(launcher, request, ledger, progress)
            early_code = error.exit_code if error else None
        except KeyboardInterrupt:
            early_code = EXIT_INTERRUPTED
        finally:
            report = write_reports(ledger)
        # Nights on which nothing could run must not push out the last good results.
        if asked.keep and not early_code and _has_a_verdict(report):
            spared = [each.folder for each in (asked.repeats, asked.against) if each]
            if removed := remove_old_sweeps(ledger, asked.keep, spared):
                progress.say(f"Removed {counted(len(removed), 'old sweep')}: {listed(removed)}.")
                report = (
                    write_reports(ledger) if report.regressions and report.regressions.against in removed else report
                )
        return SweepOutcome(ledger, report, early_code or _exit_code(report, compares), write_history(ledger))


def _choose_baseline(ledger: Ledger, asked: SweepRequest, progress: SweepProgress) -> bool:
    """Store the results that the sweep is compared with. Return whether the user asked for a comparison."""
    earlier = previous_of(ledger) if asked.against_previous else asked.against or asked.repeats
    if earlier and earlier.folder == ledger.folder:
        raise ConfigError(f"{ledger.folder} can't be compared with itself. Leave out --resume to start a new sweep.")
    if earlier:
        compare_with(earlier, ledger.folder)
    elif asked.against_previous and not baseline_in(ledger.folder):
        progress.say("There is no earlier sweep of these packs, lanes and levels, so no failure counts as new.")
    return bool(earlier or asked.against_previous)


def _run(
    launcher: Launcher,
    request: Request,
    ledger: Ledger,
    packs: Mapping[str, str],
    repeat: Repeat | None,
    progress: SweepProgress,
) -> TestError | None:
    counts = sweep_results_of(ledger).counts
    progress.expect(sum(count for status, count in counts.items() if status not in ("passed", "failed")))
    return Sweep(launcher, request, ledger, [progress], progress.ended, repeat).run(packs)


def _run_regressions_again(launcher: Launcher, request: Request, ledger: Ledger, progress: SweepProgress) -> None:
    """Run each regression with this sweep's pack and packages, on this sweep's images and on the earlier ones."""
    earlier = baseline_in(ledger.folder)
    places = changes_between(earlier, sweep_results_of(ledger)).regressions if earlier else []
    for name, which in ((ON_THE_NEW, "this sweep's"), (ON_THE_OLD, "the earlier")):
        on: dict[str, dict[str, Path]] = {}
        for place in places:
            if (cell := place.cell if name == ON_THE_NEW else place.was) and cell.address:
                on.setdefault(place.row.key, {})[place.lane] = ledger.folder.joinpath(*cell.address)
        if on:
            progress.say(f"Running {counted(sum(map(len, on.values())), 'regression')} again, on {which} images")
            (ledger.folder / name).mkdir(exist_ok=True)
            with opened_at(ledger.folder / name, asking(request, on)) as again:
                packs = {key: exact_name_in(ledger, key, None) for key in on}
                if error := _run(launcher, replace(request, refresh=False), again, packs, Repeat(ledger, on), progress):
                    progress.say(f"The second runs were given up. {error}")


def _has_a_verdict(report: SweepReport) -> bool:
    return not report.results.counts.keys().isdisjoint(("passed", "failed"))


def _exit_code(report: SweepReport, compares: bool) -> int:
    """Return the code of the worst lane. In a comparison, only a lane that is worse than before counts."""
    if not compares:
        return exit_code_of("broken" if status == "not run" else status for status in report.results.counts)
    if report.regressions and any(each.counts for each in report.regressions.regressions):
        return EXIT_FAILED
    return (
        EXIT_BROKEN if (report.changes and report.changes.newly_broken) or not _has_a_verdict(report) else EXIT_PASSED
    )
