"""The terminal's view of a scenario run, and how its command ends."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

import typer
from rich.console import Console
from rich.text import Text

from comfy_test.cli.showing import Showing
from comfy_test.cli.text import COLOURS, console_on, inert, print_indented
from comfy_test.errors import EXIT_BROKEN, EXIT_FAILED, EXIT_INTERRUPTED, EXIT_PASSED
from comfy_test.host.request import Request
from comfy_test.model.finding import counted
from comfy_test.scenarios.board import Board
from comfy_test.scenarios.model.run import LANE, Attempt, Outcome
from comfy_test.scenarios.store import RunFolder
from comfy_test.scenarios.summary import as_json, verdict_of
from comfy_test.scenarios.supervisor import Sit, on_users_site, supervise

_ENDINGS = {
    "passed": ("PASS", EXIT_PASSED),
    "failed": ("FAIL", EXIT_FAILED),
    "broken": ("BROKEN", EXIT_BROKEN),
    "interrupted": ("STOPPED", EXIT_INTERRUPTED),
}


def follow(folder: RunFolder, redo: bool, machine: Request, showing: Showing) -> NoReturn:
    run, stream = folder.run(), sys.stderr if showing.as_json else sys.stdout
    console = console_on(stream)

    def show(news: str | Attempt) -> None:
        if isinstance(news, str):
            console.print(inert(news, "dim"))
        else:
            _print_attempt(console, news, folder)

    def in_a_lane(board: Board, sit: Sit) -> None:
        from comfy_test.cli.github import tell_of_runs
        from comfy_test.scenarios.lane import hosting

        def sit_in_view(*where: Any) -> None:
            view.__exit__()
            sit(*where)

        with showing.view(stream) as view:
            lane = hosting.in_a_lane(machine, [view], board, sit_in_view)
        tell_of_runs([lane], machine.pack, stream)

    where = f"on {run.lane if run.site == LANE else run.site}, in {run.browser}"
    console.print(inert(f"{run.catalogue.pack.title} {where}: run {folder.id}", "bold"))
    supervise(folder, redo, show, in_a_lane if run.site == LANE else on_users_site)
    verdict = _conclude(console, folder)
    if showing.as_json:
        print_json(folder)
    raise typer.Exit(_ENDINGS[verdict][1])


def print_json(folder: RunFolder) -> None:
    print(json.dumps([as_json(folder)], indent=2))


def counts_of(counts: Mapping[Any, int], planned: int) -> str:
    parts = [f"{counts[status]} {status}" for status in ("passed", "failed", "broken", "skipped") if status in counts]
    left = planned - sum(counts.values())
    return ", ".join(parts + [f"{left} left"] * (left > 0))


def _print_attempt(console: Console, attempt: Attempt, folder: RunFolder) -> None:
    def line(outcome: Outcome, name: str) -> Text:
        text = Text.assemble((f"{outcome.status:8}", COLOURS[outcome.status]), inert(f"{name:28} "))
        notes = dict.fromkeys(flag.name for flag in outcome.flags if flag.kind == "note")
        return text + inert(f"{outcome.seconds:5.1f} s  {outcome.reason or ', '.join(notes)}".rstrip(), "dim")

    console.print(line(attempt, attempt.key))
    for child in attempt.children:
        console.print(line(child, f"  {child.name}"))
    if attempt.statuses & {"failed", "broken"}:
        console.print(inert(f"        {folder.files_of(attempt.key, attempt.take)}", "dim"), soft_wrap=True)


def _conclude(console: Console, folder: RunFolder) -> str:
    run, progress, attempts = folder.run(), folder.progress(), folder.attempts().values()
    verdict = verdict_of(progress, attempts)
    children = [child.status for attempt in attempts for child in attempt.children]
    facts = [counts_of(progress.counts, progress.planned)]
    facts += [f"{children.count(s)} {s} among the children" for s in ("failed", "broken") if s in children]
    heading = inert(f"{run.catalogue.pack.title}: {_ENDINGS[verdict][0]}", f"bold {COLOURS.get(verdict, 'yellow')}")
    console.print(Text("\nRESULTS", "bold"))
    print_indented(console, heading + Text(f"  {', '.join(facts)}", "not bold default"))
    lines = [progress.reason, progress.pack_error and f"The pack as it is now doesn't load: {progress.pack_error}"]
    if progress.done < progress.planned or verdict == "interrupted":
        lines.append(f"To go on: comfy-test scenario resume {folder.id}")
    if progress.redoable:
        lines.append(f"To run {counted(progress.redoable, 'attempt')} again: comfy-test scenario redo {folder.id}")
    for line in filter(None, lines):
        print_indented(console, inert(line))
    console.print(Text("Output: ") + inert(folder.path), soft_wrap=True)
    for lane in run.lane_folders[-1:]:
        console.print(Text("Report: ") + inert(f"{lane}/index.html"), soft_wrap=True)
    return verdict
