"""The terminal output of a sweep: a line for each lane, and then the causes of the failures."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NoReturn, TextIO

import typer
from rich.console import Console
from rich.text import Text

from comfy_test.cli.display.options import DisplayOptions, print_as_json
from comfy_test.cli.display.text import COLOURS, console_on, escaped_text, print_indented
from comfy_test.cli.display.view import View, verdict_line
from comfy_test.errors import EXIT_INTERRUPTED
from comfy_test.host.features.install_video import install_video_mode, make_install_video
from comfy_test.host.features.sweep.pack_list import PackList, each_once
from comfy_test.host.features.sweep.resume import as_begun, opened
from comfy_test.host.features.sweep.status import ledger_in, runs_of, write_sweep_page
from comfy_test.host.features.sweep.sweep import Sweep, check_flags
from comfy_test.host.io.signals import interruptible, stop_if_asked
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.request import Request
from comfy_test.host.run import exit_code_of
from comfy_test.model import event as ev
from comfy_test.model.finding import counted, listed
from comfy_test.report.sweep.cells import SweepResults, cell_of
from comfy_test.report.sweep.page import by_cause, changes_between, lanes_in

_MOST_CAUSES = 10


class SweepView(View):
    """A view that prints only slow steps and each lane's verdict, unless it is verbose."""

    def __init__(self, stream: TextIO, verbose: bool) -> None:
        super().__init__(stream, verbose, parallel=True)

    def say(self, text: str) -> None:
        """Print one line of plain text."""
        self._console.print(escaped_text(text))

    def ended(self, run: LaneRun) -> None:
        """Print a finished lane's verdict and the first cause of its failure."""
        line = escaped_text(f"{run.results.pack}  ") + verdict_line(run.results)
        for _, message in cell_of(run.results).causes[:1]:
            line += escaped_text(f"\n  {message}", "dim not bold")
        self._console.print(line)

    def _label(self, start: ev.RunStarted) -> str:
        return f"{start.pack} {start.lane}  "

    def _print(self, entry: ev.Entry, text: Text) -> None:
        if self._verbose or (isinstance(entry.event, ev.Step) and entry.event.kind == "slow"):
            super()._print(entry, text)


def run_sweep(
    launcher_of: Callable[[Request], Launcher], request: Request, asked: PackList, resume: bool, display: DisplayOptions
) -> NoReturn:
    """Run or resume a sweep, print its summary, and exit with the code of its worst verdict."""
    check_flags(request)
    video, stream, packs = install_video_mode(), sys.stderr if display.as_json else sys.stdout, each_once(asked.packs)
    video_slots, interrupted = threading.Semaphore(2), False

    def after_lane(run: LaneRun) -> None:
        view.ended(run)
        with video_slots:
            if not stop_if_asked():
                make_install_video(run, video, request.sources, view.say)

    with interruptible(), closing(launcher_of(request)) as launcher:
        launcher.check()
        with opened(request, tuple(packs), asked.left_out, resume) as ledger:
            with SweepView(stream, display.every_line) as view:
                view.say(
                    f"{'Resuming' if ledger.placed else 'Sweeping'} {counted(len(packs), 'pack')}: {ledger.folder}"
                )
                if asked.left_out:
                    view.say(f"Left out, as they are not git repositories: {listed(asked.left_out)}.")
                try:
                    Sweep(launcher, as_begun(request, ledger), ledger, [view], after_lane).run(packs)
                except KeyboardInterrupt:
                    interrupted = True
                finally:
                    results, _ = write_sweep_page(ledger)
            _conclude(console_on(stream), results, ledger.folder)
    if display.as_json:
        print_as_json(runs_of(ledger))
    verdicts = ("broken" if status == "not run" else status for status in results.counts)
    raise typer.Exit(EXIT_INTERRUPTED if interrupted else exit_code_of(verdicts))


def render_sweep(folder: Path, against: Path | None) -> Path:
    """Write a sweep's page and return its path. The changes since `against` go to standard error."""
    now, earlier = write_sweep_page(ledger_in(folder), ledger_in(against) if against else None)
    if earlier:
        console, changes = console_on(sys.stderr), changes_between(earlier, now)
        console.print(
            escaped_text(
                f"Since {earlier.name}, {counted(len(changes.newly_failing), 'lane')} no longer passed", "bold"
            )
        )
        for place in changes.newly_failing:
            print_indented(
                console, escaped_text(f"{place.row.name} {place.lane}: {next(iter(place.cell.causes), ('', ''))[1]}")
            )
        if changes.losing_nodes:
            console.print(escaped_text(f"{counted(len(changes.losing_nodes), 'lane')} lost nodes", "bold"))
        for place in changes.losing_nodes:
            print_indented(console, escaped_text(f"{place.row.name} {place.lane}: {listed(place.lost_nodes)}"))
        counts = {
            "fail for a new cause": len(changes.failing_otherwise),
            "pass now": len(changes.fixed),
            "unchanged": changes.unchanged,
            "not compared": len(changes.not_compared),
        }
        console.print(", ".join(f"{count} {what}" for what, count in counts.items()))
    return folder / "index.html"


def _conclude(console: Console, results: SweepResults, folder: Path) -> None:
    console.print()
    if groups := by_cause(lanes_in(results)):
        console.print(Text("CAUSES", "bold"))
        for cause, packs, _ in groups[:_MOST_CAUSES]:
            print_indented(console, escaped_text(f"{counted(packs, 'pack'):11} {cause.code}  {cause.gist}".rstrip()))
        if groups[_MOST_CAUSES:]:
            print_indented(console, Text(f"and {len(groups) - _MOST_CAUSES} more", "dim"))
    console.print(Text("RESULTS", "bold"))
    counts = (Text(f"{count} {label}", COLOURS.get(label, "yellow")) for label, count in results.labels.items())
    lanes = counted(sum(results.counts.values()), "lane")
    print_indented(console, Text(f"{counted(len(results.rows), 'pack')}, {lanes}: ") + Text(", ").join(counts))
    if results.counts.keys() - {"passed", "failed"}:
        print_indented(console, Text("The same command with --resume runs those that have no verdict."))
    console.print(Text("Output: ") + escaped_text(folder), soft_wrap=True)
