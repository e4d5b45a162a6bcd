"""The terminal output of a scenario run, and of `comfy-test scenario list`."""

from __future__ import annotations

import json
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.display.text import COLOURS, console_on, escaped_text, print_indented
from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED
from comfy_test.host.request import Request
from comfy_test.model.finding import counted
from comfy_test.scenarios.model.pack import Catalogue, Scenario, Setting
from comfy_test.scenarios.model.run import LANE, Attempt, Outcome
from comfy_test.scenarios.store.runs import RunFolder, as_json, runs_in, verdict_of
from comfy_test.scenarios.supervisor.main import SessionRunner, on_users_site, supervise
from comfy_test.scenarios.supervisor.progress import ProgressWriter

_ENDINGS = {
    "passed": ("PASS", EXIT_PASSED),
    "failed": ("FAIL", EXIT_FAILED),
    "broken": ("BROKEN", EXIT_BROKEN),
    "interrupted": ("STOPPED", EXIT_INTERRUPTED),
}
_UNWRAPPED_WIDTH = 400


def follow(folder: RunFolder, redo: Collection[str], machine: Request, display: DisplayOptions) -> NoReturn:
    """Supervise a scenario run, print each attempt and the verdict, and exit with the run's code."""
    run, stream = folder.run(), sys.stderr if display.as_json else sys.stdout
    console = console_on(stream)

    def show(news: str | Attempt) -> None:
        if isinstance(news, str):
            console.print(escaped_text(news, "dim"))
        else:
            _print_attempt(console, news, folder)

    def in_a_lane(progress_writer: ProgressWriter, run_session: SessionRunner) -> None:
        from comfy_test.cli.display.streams import report_runs_to_github
        from comfy_test.scenarios.lane import hosting

        def sit_in_view(*where: Any) -> None:
            view.__exit__()
            run_session(*where)

        with display.view(stream) as view:
            lane = hosting.in_a_lane(machine, [view], progress_writer, sit_in_view)
        report_runs_to_github([lane], machine.pack, stream)

    where = f"on {run.lane if run.site == LANE else run.site}, in {run.browser}"
    console.print(escaped_text(f"{run.catalogue.pack.title} {where}: run {folder.id}", "bold"))
    supervise(folder, redo, show, in_a_lane if run.site == LANE else on_users_site)
    verdict = _conclude(console, folder)
    if display.as_json:
        print_json(folder)
    raise typer.Exit(_ENDINGS[verdict][1])


def print_json(folder: RunFolder) -> None:
    """Print a scenario run as a JSON array of one element."""
    print(json.dumps([as_json(folder)], indent=2))


def counts_of(counts: Mapping[Any, int], planned: int) -> str:
    """Return the counts of attempts as text, such as `3 passed, 1 failed, 2 left`."""
    parts = [f"{counts[status]} {status}" for status in ("passed", "failed", "broken", "skipped") if status in counts]
    left = planned - sum(counts.values())
    return ", ".join([*parts, f"{left} left"] if left > 0 else parts)


def _print_attempt(console: Console, attempt: Attempt, folder: RunFolder) -> None:
    def line(outcome: Outcome, name: str) -> Text:
        text = Text.assemble((f"{outcome.status:8}", COLOURS[outcome.status]), escaped_text(f"{name:28} "))
        notes = dict.fromkeys(flag.name for flag in outcome.flags if flag.kind == "note")
        return text + escaped_text(f"{outcome.seconds:5.1f} s  {outcome.reason or ', '.join(notes)}".rstrip(), "dim")

    console.print(line(attempt, attempt.key))
    for child in attempt.children:
        console.print(line(child, f"  {child.name}"))
    if attempt.statuses & {"failed", "broken"}:
        console.print(escaped_text(f"        {folder.files_of(attempt.key, attempt.take)}", "dim"), soft_wrap=True)


def _conclude(console: Console, folder: RunFolder) -> str:
    run, progress, attempts = folder.run(), folder.progress(), folder.corrections().attempts(folder.attempts()).values()
    verdict = verdict_of(progress, attempts)
    children = [child.status for attempt in attempts for child in attempt.children]
    facts = [counts_of(Counter(attempt.status for attempt in attempts), progress.planned)]
    facts += [f"{children.count(s)} {s} among the children" for s in ("failed", "broken") if s in children]
    heading = escaped_text(
        f"{run.catalogue.pack.title}: {_ENDINGS[verdict][0]}", f"bold {COLOURS.get(verdict, 'yellow')}"
    )
    console.print(Text("\nRESULTS", "bold"))
    print_indented(console, heading + Text(f"  {', '.join(facts)}", "not bold default"))
    lines = [progress.reason, progress.pack_error and f"The pack as it is now doesn't load: {progress.pack_error}"]
    if progress.done < progress.planned or verdict == "interrupted":
        lines.append(f"To continue: comfy-test scenario resume {folder.id}")
    if progress.redoable:
        lines.append(f"To run {counted(progress.redoable, 'attempt')} again: comfy-test scenario redo {folder.id}")
    for line in filter(None, lines):
        print_indented(console, escaped_text(line))
    console.print(Text("Output: ") + escaped_text(folder.path), soft_wrap=True)
    for lane in run.lane_folders[-1:]:
        console.print(Text("Report: ") + escaped_text(f"{lane}/index.html"), soft_wrap=True)
    return verdict


def list_pack(catalogue: Catalogue, in_json: bool) -> None:
    """Print a scenario pack's tests, settings and tasks."""
    pack, tests = catalogue.pack, catalogue.tests
    if in_json:
        whole = pack.model_copy(update={"settings": pack.every_setting, "tasks": pack.every_task})
        print(json.dumps(catalogue.model_copy(update={"pack": whole}).model_dump(mode="json"), indent=2))
        return
    _print(("Section", "Test", "Title", "Attempts", ""), ((t.section, t.id, t.title, *_about(t)) for t in tests))
    _print(("Setting", "Default", "Takes", ""), ((name, *_takes(s), s.title) for name, s in pack.every_setting.items()))
    _print(("Task", ""), ((name, task.title) for name, task in pack.every_task.items()))


def list_runs(logs: Path, in_json: bool) -> None:
    """Print the scenario runs in a logs folder."""
    runs = [as_json(run, with_attempts=False) for run in runs_in(logs)]
    if in_json:
        print(json.dumps(runs, indent=2))
    elif runs:
        rows = (
            (
                r["id"],
                r["label"],
                r["site"],
                r["state"] + (", excluded" if r["excluded"] else ""),
                counts_of(r["counts"], r["planned"]),
            )
            for r in runs
        )
        _print(("Run", "Label", "Site", "State", "Attempts"), rows)
    else:
        print(f"There is no scenario run in {logs}. To list a pack's tests, name the pack.")


def _about(test: Scenario) -> tuple[str, str]:
    others = [f"{count} for {label}" for label, count in test.attempts.items() if label != "default"]
    more = [*test.tags, *(f"needs {need}" for need in test.needs), *([f"when {test.when}"] if test.when else [])]
    return ", ".join([str(test.attempts_for("default")), *others]), ", ".join(more)


def _takes(setting: Setting) -> tuple[str, str]:
    if setting.type == "switch":
        return "on" if setting.default else "off", "on, off"
    return str(setting.default), ", ".join(setting.choices) or "text"


def _print(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    console, table = console_on(sys.stdout), Table(*headings, box=None, pad_edge=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED_WIDTH
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(escaped_text, row))
    if table.rows:
        console.print(table, "")
