"""The terminal's view of a run: the current step while it runs, and the verdict at the end."""

from __future__ import annotations

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TextIO

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text
from typing_extensions import Self

from comfy_test.cli.display.text import COLOURS, console_on, escaped_text, print_findings, print_indented
from comfy_test.host.io.journal import Estimate, Listener
from comfy_test.host.output.logs import line_for
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.results import ResultsBuilder
from comfy_test.model import event as ev
from comfy_test.model.finding import counted
from comfy_test.model.result import LevelResult, Replay, Skip, TestResult
from comfy_test.report.visible import shortened

_WORDS = {"passed": "PASS", "failed": "FAIL", "broken": "BROKEN"}
_PLAIN_PROGRESS_SECONDS = 15
_MOST_LIVE_LANES = 10
_MOST_PASSED, _MOST_STEPS, _MOST_REASONS, _LONGEST_SKIP = 20, 6, 3, 240
_INSTALL_MODE_NOTES = {
    "watch": "not a fresh install",
    "attach": "attached: the install was not tested",
    "layer": "on a dependency layer",
}


@dataclass
class _Lane:
    """The display state of one running lane."""

    builder: ResultsBuilder | None = None
    label: str = ""
    step: str = ""
    last_line: str = ""
    since: float = field(default_factory=time.monotonic)
    printed: float = 0
    in_level: bool = False
    estimate: Estimate | None = None
    estimated_at: float = 0
    task_began: float = 0
    """The time of the first estimate, at which the progress bar is empty."""
    spinner: Spinner = field(default_factory=lambda: Spinner("dots"))


class View:
    """An event listener that shows the progress of lanes.

    Without a terminal, it writes plain lines. Each thread sends the events of one lane at a time.
    """

    def __init__(
        self, stream: TextIO, verbose: bool, console_kinds: Sequence[str] = (), parallel: bool = False
    ) -> None:
        self._console = console_on(stream)
        self._verbose = verbose
        self._console_lines = tuple(f"[Console-{kind}]" for kind in console_kinds)
        self._parallel = parallel
        self.listeners: list[Listener] = []
        """Further listeners, which get each event after it is shown."""
        self._before = _Lane(step="Getting ready")
        self._lanes: dict[int, _Lane] = {}
        self._live = Live(console=self._console, get_renderable=self._now, transient=True, refresh_per_second=6)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, entry: ev.Entry) -> None:
        """Update the display with one event."""
        event = entry.event
        if isinstance(event, ev.RunStarted):
            self._lanes[threading.get_ident()] = _Lane(ResultsBuilder(event), self._label(event))
        if builder := self._lane.builder:
            builder.add(entry)
        match event:
            case ev.RunStarted():
                self._print(entry, escaped_text(line_for(event), "bold"))
            case ev.ImagesChosen() | ev.LayerUsed() | ev.LaneReused():
                self._print(entry, escaped_text(line_for(event)))
            case ev.Found() if event.finding.code == "source-notice":
                self._print(entry, escaped_text(event.finding.message, "yellow"))
            case ev.LevelStarted():
                self._lane.in_level = True
                self._begin(event.level)
            case ev.LevelEnded() if builder:
                self._print(entry, _level_line(builder.level(event.level)))
            case ev.RunEnded():
                del self._lanes[threading.get_ident()]
            case ev.Step() if event.kind != "baked":
                self._begin(event.text)
                if not (self._console.is_terminal and self._lane.in_level):
                    self._print(entry, escaped_text(event.text, "dim"))
            case ev.NodeStarted():
                self._lane.last_line = f"{event.node} (node {event.node_id})"
            case ev.WorkflowEnded(stand_ins=stand_ins) if stand_ins and stand_ins.label:
                self._lane.last_line = f"{event.workflow}: {event.status}, {stand_ins.label}"
                if not self._console.is_terminal:
                    self._print(entry, escaped_text(self._lane.last_line, "dim"))
            case ev.Log():
                self._log(entry, event)
        for listener in self.listeners:
            listener(entry)

    def show_estimate(self, estimate: Estimate | None) -> None:
        """Show the time left of a long task: as a progress bar in a terminal, and otherwise as a line."""
        lane, now = self._lane, time.monotonic()
        lane.task_began = lane.task_began if lane.estimate else now
        lane.estimated_at, lane.estimate = now, estimate
        if estimate and not self._console.is_terminal:
            self._print_at(lane.printed, Text(f"  {_time_left(estimate.left(0))}"))

    def conclude(self, runs: Sequence[LaneRun]) -> None:
        """Print each lane's findings, verdict, workflows, skips and output folder."""
        for run in runs:
            results = run.results
            self._print_causes(results)
            self._console.print(Text("RESULTS", "bold"))
            print_indented(self._console, verdict_line(results))
            if results.reason:
                print_indented(self._console, escaped_text(results.reason))
                if not results.interrupted:
                    print_indented(self._console, Text("The file session.log in the output folder has the whole log."))
            for line in (*_workflow_lines(results), *_skip_lines(results)):
                print_indented(self._console, line)
            self._console.print(Text("Output: ") + escaped_text(run.folder), soft_wrap=True)

    def hand_over(self, results: TestResult) -> None:
        """Print the lane's findings, and stop the live display so that another program can use the terminal."""
        self._live.stop()
        self._print_causes(results)

    def _print_causes(self, results: TestResult) -> None:
        self._console.print()
        if results.replay:
            self._print_replay(results.replay)
        if results.findings:
            print_findings(self._console, results.findings)
            self._console.print()

    def _print_replay(self, replay: Replay) -> None:
        if replay.not_reproduced:
            self._console.print(
                Text("NOT REPRODUCED", "bold yellow") + escaped_text(f" from run {replay.of}", "not bold default")
            )
            for gap in replay.not_reproduced:
                print_indented(self._console, escaped_text(gap))
        else:
            what = "Nothing" if replay.same_pack else "Except for the pack, nothing"
            self._console.print(escaped_text(f"{what} differs from run {replay.of}.", "green"))
        self._console.print()

    def _label(self, start: ev.RunStarted) -> str:
        # A run of one lane uses the main thread, whatever --jobs allows.
        alone = threading.current_thread() is threading.main_thread()
        return f"{start.lane}  " if self._parallel and not alone else ""

    def _begin(self, step: str) -> None:
        self._lane.step, self._lane.last_line, self._lane.since = step, "", time.monotonic()

    def _log(self, entry: ev.Entry, log: ev.Log) -> None:
        self._lane.last_line = log.text.strip().partition("\n")[0] or self._lane.last_line
        overdue = not self._console.is_terminal and entry.t - self._lane.printed > _PLAIN_PROGRESS_SECONDS
        if self._verbose or log.source == "hook" or log.text.startswith(self._console_lines):
            self._print(entry, escaped_text(f"  {log.text}"))
        elif overdue and log.source in ("build", "install") and log.text.strip():
            self._print(entry, escaped_text(f"  {self._lane.last_line[:120]}"))

    def _print(self, entry: ev.Entry, text: Text) -> None:
        self._print_at(entry.t, text)

    def _print_at(self, t: float, text: Text) -> None:
        self._lane.printed = t
        minutes, seconds = divmod(int(t), 60)
        text = Text.assemble(escaped_text(self._lane.label, "cyan"), text)
        self._console.print(text if self._console.is_terminal else Text(f"[{minutes:02}:{seconds:02}] ") + text)

    @property
    def _lane(self) -> _Lane:
        return self._lanes.get(threading.get_ident(), self._before)

    def _now(self) -> RenderableType:
        rows: list[RenderableType] = []
        for lane in list(self._lanes.values())[:_MOST_LIVE_LANES] or [self._before]:
            clock = f"  {time.monotonic() - lane.since:.0f} s"
            lane.spinner.update(
                text=Text.assemble(escaped_text(lane.label, "cyan"), escaped_text(lane.step), (clock, "dim"))
            )
            detail = escaped_text(f"  {lane.last_line}", "dim")
            detail.no_wrap, detail.overflow = True, "ellipsis"
            rows += [lane.spinner, detail]
            if estimate := lane.estimate:
                now = time.monotonic()
                rows.append(_progress_bar(now - lane.task_began, estimate.left(now - lane.estimated_at)))
        return Group(*rows)


def _progress_bar(spent: float, left: float) -> RenderableType:
    row = Table.grid(padding=(0, 2), pad_edge=True)
    row.add_row(ProgressBar(total=spent + left, completed=spent, width=40), Text(_time_left(left), "dim"))
    return row


def _time_left(seconds: float) -> str:
    return f"About {round(seconds / 60)} min left" if seconds >= 60 else "Under a minute left"


def _level_line(level: LevelResult) -> Text:
    line = Text.assemble((f"{level.status:8}", COLOURS[level.status]), f"{level.name:16}")
    if level.status != "skipped":
        line.append(f"{level.seconds:5.1f} s  ", "dim")
    # A broken level's reason is long, so it is printed under the verdict instead.
    return line + escaped_text(level.reason if level.reason and level.status != "broken" else "", "dim")


def verdict_line(results: TestResult) -> Text:
    """Return the line that shows a lane's verdict, counts and duration."""
    counts = [[found.severity for found in results.findings].count(severity) for severity in ("error", "warning")]
    facts = results.basis
    facts += [counted(count, noun) for count, noun in zip(counts, ("error", "warning"), strict=True) if count]
    if results.failed_by_warnings:
        facts[-1] += " (a failure under --strict)"
    if note := _INSTALL_MODE_NOTES.get(results.provenance.install_mode):
        facts.append(note)
    word = "INTERRUPTED" if results.interrupted else _WORDS[results.verdict]
    word += f", but {results.caveat}" if results.caveat else ""
    verdict = Text(f"{results.lane}: {word}", f"bold {COLOURS[results.tone]}")
    return verdict + Text(f"  {', '.join([*facts, f'{results.duration_seconds:.0f} s'])}", "not bold default")


def _workflow_lines(results: TestResult) -> list[Text]:
    hidden = {each.name for each in [w for w in results.workflows if w.status == "pass"][_MOST_PASSED:]}
    shown = [each for each in results.workflows if each.status != "skipped" and each.name not in hidden]
    width = max((len(workflow.name) for workflow in shown), default=0)
    lines = []
    for workflow in shown:
        line = Text(f"{workflow.status:8}", COLOURS[workflow.status]) + escaped_text(
            f"{workflow.name:{width}}  ", "default"
        )
        if used := workflow.resources:
            peaks = [f"peak RAM {used.ram.peak:.2f} GiB", f"VRAM {used.vram.peak:.2f} GiB" if used.vram else None]
            peaks += [None if used.torch_vram_peak is None else f"{used.torch_vram_peak:.2f} GiB by torch"]
            line.append(f"{workflow.duration_seconds:5.1f} s  {', '.join(filter(None, peaks))}", "dim default")
        elif workflow.duration_seconds:
            line.append(f"{workflow.duration_seconds:5.1f} s", "dim default")
        if workflow.mark:
            line.append(f"  {workflow.mark}", "yellow")
        lines.append(line)
    if hidden:
        lines.append(Text(f"{'pass':8}", COLOURS["pass"]) + Text(f"and {len(hidden)} more", "dim default"))
    return lines


def _skip_lines(results: TestResult) -> list[Text]:
    """Return the lines that say what did not run and why. Skips with the same next step share it."""
    if results.verdict == "broken" and not (results.provenance.image or results.hardware):
        return []
    by_step: dict[str | None, list[Skip]] = {}
    for skip in results.skips:
        # A level with nothing to check had its line during the run. After a failure, its findings matter more.
        if {"level": skip.next_step, "workflow": True, "node": _nodes_matter(results)}[skip.kind]:
            by_step.setdefault(skip.next_step, []).append(skip)
    lines, steps = [], list(by_step.items())
    for step, skips in steps[:_MOST_STEPS]:
        texts = [shortened(" ".join(str(skip).split()), _LONGEST_SKIP) for skip in skips[:_MOST_REASONS]]
        texts += [_more(skips[_MOST_REASONS:])] if skips[_MOST_REASONS:] else []
        lines += [Text("skipped ", COLOURS["skipped"]) + escaped_text(text, "default") for text in texts]
        lines += [Text(f"{'':8}Next: ", "cyan") + escaped_text(step, "default")] if step else []
    if rest := [skip for _, skips in steps[_MOST_STEPS:] for skip in skips]:
        lines.append(Text("skipped ", COLOURS["skipped"]) + Text(_more(rest), "default"))
    return lines


def _nodes_matter(results: TestResult) -> bool:
    return results.verdict == "passed" or any(found.code == "too-few-nodes-ran" for found in results.findings)


def _more(skips: Sequence[Skip]) -> str:
    counts = Counter(skip.kind for skip in skips for _ in skip.names)
    return f"{' and '.join(counted(n, f'more {kind}') for kind, n in counts.items())}; the report has the reasons"
