"""The terminal output of `comfy-test docker run --update-goldens`."""

import sys
from collections.abc import Callable
from typing import NoReturn, TextIO

import typer
from rich.text import Text

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.display.text import console_on, escaped_text, print_findings, print_indented
from comfy_test.cli.display.view import View
from comfy_test.errors import ConfigError
from comfy_test.host.features.goldens.update import Update, folder_to_update, update_goldens
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.request import Request
from comfy_test.host.run import run_on_docker


def run_and_update(
    request: Request, display: DisplayOptions, run_lanes: Callable[..., list[LaneRun]] | None = None
) -> NoReturn:
    """Run the lanes, store their outputs as goldens, print what changed, and exit."""
    folder_to_update(request)
    update = Update()

    def work(view: View) -> list[LaneRun]:
        nonlocal update
        runs = (run_lanes or run_on_docker)(request, [view])
        update = update_goldens(request, runs)
        return runs

    try:
        display.run(request, work)
    except typer.Exit as end:
        _print_update(update, sys.stderr if display.as_json else sys.stdout)
        if update.refusals and not end.exit_code:
            raise ConfigError("Not all goldens could be written. See above.") from None
        raise


def _print_update(update: Update, stream: TextIO) -> None:
    console = console_on(stream)
    console.print(Text("\nGOLDENS", "bold"))
    for line in update.lines or ([] if update.refusals else ["Nothing is stored: the pack has no workflow."]):
        print_indented(console, escaped_text(line))
    for line in update.refusals:
        print_indented(console, escaped_text(line, "red"))
    if update.hidden:
        console.print()
        print_findings(console, [update.hidden])
