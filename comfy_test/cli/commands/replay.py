"""The commands `comfy-test rerun` and `diff`."""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.machine import machine_of
from comfy_test.cli.flags.options import Text, Texts, option, takes
from comfy_test.errors import ConfigError
from comfy_test.host.settings.env import default_logs_folder
from comfy_test.report.visible import visible

if TYPE_CHECKING:
    from comfy_test.host.features.diff.lines import DiffLine
    from comfy_test.host.request import Request


Source = Annotated[
    Text,
    typer.Argument(
        help="A lane's folder, a lock.json, a CI artifact's zip or a published address. Default: the last run."
    ),
]
OtherPack = Annotated[
    Text, option("--pack", text="Test this copy of the pack in the run's environment.", metavar="PATH")
]
WhichLane = Annotated[Text, option("--lane", text="The lane to use, if SOURCE has several.", metavar="NAME")]
Earlier = Annotated[
    Text, typer.Argument(help="The earlier or good run: a lane's folder, a lock.json, a zip or a published address.")
]
Later = Annotated[
    Text, typer.Argument(help="The run to compare with A. Default: the last run. A defaults to the run before it.")
]
Lanes = Annotated[
    Texts, option("--lane", text="The lane to compare. Give it twice for A's lane, then B's.", metavar="NAME")
]
AsJson = Annotated[bool, option("--json", text="Print the differences as JSON.")]


def last_runs(logs: Path, count: int) -> list[str]:
    """Return the folders of the last runs, the newest first, and say on standard error which they are."""
    from comfy_test.host.output.reports import latest_runs

    runs = list(map(str, latest_runs(logs, count)))
    print(visible(f"Using {' and '.join(reversed(runs))}"), file=sys.stderr)
    return runs


@takes(display=DisplayOptions, machine=machine_of)
def rerun(
    source: Source = None,
    pack: OtherPack = None,
    lane: WhichLane = None,
    *,
    display: DisplayOptions,
    machine: "Request",
) -> None:
    """Run a stored run again, with the same image, packages, pack and seeds."""
    from comfy_test.host.features.replay.resolver import ReplayResolver
    from comfy_test.host.features.replay.stored import open_stored
    from comfy_test.host.run import run_on_docker

    source = source or last_runs(machine.logs, 1)[0]
    with open_stored(source, machine.sources, lane) as stored:
        request = replace(machine, pack=pack or source)
        display.run(request, lambda view: run_on_docker(request, [view], partial(ReplayResolver, stored, pack)))


def diff(a: Earlier = None, b: Later = None, lane: Lanes = None, as_json: AsJson = False) -> None:
    """Show what differs between two stored runs, likeliest cause first."""
    from comfy_test.host.features.diff.compare import compare
    from comfy_test.host.features.diff.lines import lines_of
    from comfy_test.host.features.diff.run import read_run
    from comfy_test.host.features.replay.stored import open_stored
    from comfy_test.host.settings.sources import Sources

    if lane and len(lane) > 2:
        raise ConfigError("Give --lane once for both runs, or twice: A's, then B's.")
    lane_a, lane_b = (lane[0], lane[-1]) if lane else (None, None)
    if a is None or b is None:
        b, *before = last_runs(default_logs_folder(), 1 if a else 2)
        a = a or before[0]
    sources = Sources.from_variables()
    with open_stored(a, sources, lane_a) as first, open_stored(b, sources, lane_b) as second:
        found = compare(read_run(first, lane_a), read_run(second, lane_b))
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))
    else:
        _print(lines_of(found))


def _print(lines: "list[DiffLine]") -> None:
    from rich.padding import Padding

    from comfy_test.cli.display.text import COLOURS, console_on, escaped_text

    console = console_on(sys.stdout)
    styles = {**COLOURS, "plain": "", "strong": "bold", "quiet": "dim", "next": "cyan"}
    for line in lines:
        # A line break in a run's own text must not start a line that looks like comfy-test's output.
        text, indent = " ".join(line.text.split("\n")), (0, 2, 5)[line.depth]
        if console.soft_wrap or not indent or line.tone == "next":  # Users copy a command, so it is never wrapped.
            console.print(escaped_text(" " * indent + text, styles[line.tone]), soft_wrap=True)
        else:
            console.print(Padding(escaped_text(text, styles[line.tone]), (0, 0, 0, indent), expand=False))
