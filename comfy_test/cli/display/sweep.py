"""The terminal output of a sweep: a line for each lane, and then the causes of the failures."""

from __future__ import annotations

import sys
import threading
import time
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
from comfy_test.errors import ConfigError
from comfy_test.host.features.install_video import install_video_mode, make_install_video
from comfy_test.host.features.sweep.baseline import compare_with
from comfy_test.host.features.sweep.reports import PAGE, write_history, write_reports
from comfy_test.host.features.sweep.run import PREVIOUS, SweepOutcome, SweepRequest, run_sweep
from comfy_test.host.features.sweep.series import previous_of
from comfy_test.host.features.sweep.status import ledger_in, runs_of
from comfy_test.host.features.sweep.sweep import check_flags
from comfy_test.host.images.nightly.newest import PUSHED
from comfy_test.host.io.signals import interruptible, stop_if_asked
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.request import Request
from comfy_test.model import event as ev
from comfy_test.model.finding import counted
from comfy_test.report.sweep.cells import cell_of
from comfy_test.report.sweep.changes import by_cause, lanes_in
from comfy_test.report.sweep.regressions import BLAMES, Regressions

_MOST_CAUSES = 10
_MOST_REGRESSIONS = 50
_COUNT_SECONDS = 60


class SweepView(View):
    """A view that prints only slow steps and each lane's verdict, unless it is verbose."""

    def __init__(self, stream: TextIO, verbose: bool, after_lane: Callable[[LaneRun], object]) -> None:
        super().__init__(stream, verbose, parallel=True)
        self._after_lane, self._counting = after_lane, threading.Lock()
        self.expect(0)

    def say(self, text: str) -> None:
        """Print one line of plain text."""
        self._console.print(escaped_text(text))

    def expect(self, lanes: int) -> None:
        """Start counting towards this number of lanes."""
        self._expected, self._done = lanes, 0
        self._began = self._counted = 0.0

    def __call__(self, entry: ev.Entry) -> None:
        """Update the display. The clock for the time left starts with the first lane, and so after the first pull."""
        if isinstance(entry.event, ev.RunStarted) and not self._began:
            self._began = self._counted = time.monotonic()
        super().__call__(entry)

    def ended(self, run: LaneRun) -> None:
        """Print a finished lane's verdict and the first cause of its failure, and now and then the time left."""
        line = escaped_text(f"{run.results.pack}  ") + verdict_line(run.results)
        for _, message in cell_of(run.results).causes[:1]:
            line += escaped_text(f"\n  {message}", "dim not bold")
        self._console.print(line)
        with self._counting:
            self._done, now = self._done + 1, time.monotonic()
            if self._done < self._expected and now - self._counted > _COUNT_SECONDS:
                self._counted, minutes = now, (now - self._began) * (self._expected / self._done - 1) / 60
                self.say(f"{self._done} of {self._expected} lanes have ended. About {minutes:.0f} min are left.")
        self._after_lane(run)

    def _label(self, start: ev.RunStarted) -> str:
        return f"{start.pack} {start.lane}  "

    def _print(self, entry: ev.Entry, text: Text) -> None:
        if self._verbose or (isinstance(entry.event, ev.Step) and entry.event.kind == "slow"):
            super()._print(entry, text)


def sweep_and_exit(
    launcher_of: Callable[[Request], Launcher], request: Request, asked: SweepRequest, display: DisplayOptions
) -> NoReturn:
    """Run or resume a sweep, print its summary, and exit with its code."""
    check_flags(request)
    video, stream = install_video_mode(), sys.stderr if display.as_json else sys.stdout
    video_slots = threading.Semaphore(2)

    def make_video(run: LaneRun) -> None:
        with video_slots:
            if not stop_if_asked():
                make_install_video(run, video, request.sources, view.say)

    with (
        interruptible(),
        closing(launcher_of(request)) as launcher,
        SweepView(stream, display.every_line, make_video) as view,
    ):
        outcome = run_sweep(launcher, request, asked, view)
    _conclude(console_on(stream), outcome)
    if display.as_json:
        print_as_json(runs_of(outcome.ledger))
    raise typer.Exit(outcome.exit_code)


def render_sweep(folder: Path, against: str | None) -> Path:
    """Write a sweep's page and return its path. The changes since `against` go to standard error."""
    ledger = ledger_in(folder)
    if against:
        if not (earlier := previous_of(ledger) if against.lower() == PREVIOUS else ledger_in(Path(against))):
            raise ConfigError(f"There is no earlier sweep of the same packs, lanes and levels beside {folder}.")
        compare_with(earlier, ledger.folder)
    report = write_reports(ledger)
    write_history(ledger)
    if against and report.regressions:
        _print_regressions(console_on(sys.stderr), report.regressions)
    return folder / PAGE


def _print_regressions(console: Console, found: Regressions) -> None:
    console.print(escaped_text(f"{counted(len(found.regressions), 'regression')} since {found.against}", "bold"))
    for blame, members in found.by_blame.items():
        print_indented(console, Text(BLAMES[blame][0], "red" if members[0].counts else "yellow"))
        for each in members[:_MOST_REGRESSIONS]:
            print_indented(console, escaped_text(f"  {each.name} {each.lane}: {' '.join(each.message.split())}"))
            if each.likeliest_cause:
                print_indented(console, escaped_text(f"    Likeliest cause: {each.likeliest_cause}", "dim"))
        if members[_MOST_REGRESSIONS:]:
            print_indented(console, Text(f"  and {len(members) - _MOST_REGRESSIONS} more", "dim"))
    print_indented(console, Text(f"The other lanes: {found.other_lanes}"))


def _conclude(console: Console, outcome: SweepOutcome) -> None:
    results, folder = outcome.report.results, outcome.ledger.folder
    console.print()
    if groups := by_cause(lanes_in(results)):
        console.print(Text("CAUSES", "bold"))
        for cause, packs, _ in groups[:_MOST_CAUSES]:
            print_indented(console, escaped_text(f"{counted(packs, 'pack'):11} {cause.code}  {cause.gist}".rstrip()))
        if groups[_MOST_CAUSES:]:
            print_indented(console, Text(f"and {len(groups) - _MOST_CAUSES} more", "dim"))
    if outcome.report.regressions:
        _print_regressions(console, outcome.report.regressions)
    console.print(Text("RESULTS", "bold"))
    if results.stopped:
        print_indented(console, escaped_text(f"The sweep gave up. {results.stopped}", COLOURS["broken"]))
    for note in results.notes:
        print_indented(console, escaped_text(note, "yellow"))
    counts = (Text(f"{count} {label}", COLOURS.get(label, "yellow")) for label, count in results.labels.items())
    lanes = counted(sum(results.counts.values()), "lane")
    print_indented(console, Text(f"{counted(len(results.rows), 'pack')}, {lanes}: ") + Text(", ").join(counts))
    asked = outcome.ledger.asked[0]
    # With no name, --resume takes a finished sweep of the newest pushed lane for outdated.
    can_resume = asked.name or asked.settings.get("--comfyui-version") != PUSHED or "interrupted" in results.counts
    if can_resume and results.counts.keys() - {"passed", "failed"}:
        command = "The same command" if asked.name else "The same command with --resume"
        print_indented(console, Text(f"{command} runs those that have no verdict."))
    if outcome.history:
        console.print(Text("Across nights: ") + escaped_text(outcome.history), soft_wrap=True)
    console.print(Text("Output: ") + escaped_text(folder), soft_wrap=True)
