"""comfy-test diff"""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.options import Texts, option
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.host.diff.lines import Line

Earlier = Annotated[
    str, typer.Argument(help="The earlier or good run: a lane's folder, a lock.json, a zip or a published address.")
]
Later = Annotated[str, typer.Argument(help="The run to compare with it.")]
Lanes = Annotated[
    Texts, option("--lane", text="Which lane, if they hold several. Twice: A's, then B's.", metavar="NAME")
]
AsJson = Annotated[bool, option("--json", text="Print the differences as JSON.")]


def diff(a: Earlier, b: Later, lane: Lanes = None, as_json: AsJson = False) -> None:
    """Show what differs between two stored runs, likeliest cause first."""
    from comfy_test.host.diff.compare import compare
    from comfy_test.host.diff.lines import lines_of
    from comfy_test.host.diff.run import read_run
    from comfy_test.host.replay.stored import open_stored
    from comfy_test.host.sources import Sources

    if lane and len(lane) > 2:
        raise ConfigError("Give --lane once for both runs, or twice: A's, then B's.")
    lane_a, lane_b = (lane[0], lane[-1]) if lane else (None, None)
    sources = Sources.from_variables()
    with open_stored(a, sources, lane_a) as first, open_stored(b, sources, lane_b) as second:
        found = compare(read_run(first, lane_a), read_run(second, lane_b))
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))
    else:
        _print(lines_of(found))


def _print(lines: "list[Line]") -> None:
    from rich.padding import Padding

    from comfy_test.cli.text import COLOURS, console_on, inert

    console = console_on(sys.stdout)
    styles = {**COLOURS, "plain": "", "strong": "bold", "quiet": "dim", "next": "cyan"}
    for line in lines:
        # A line break in a run's own words must not start a line that looks like ours.
        text, indent = " ".join(line.text.split("\n")), (0, 2, 5)[line.depth]
        if console.soft_wrap or not indent or line.tone == "next":  # A command is copied, so it is never folded.
            console.print(inert(" " * indent + text, styles[line.tone]), soft_wrap=True)
        else:
            console.print(Padding(inert(text, styles[line.tone]), (0, 0, 0, indent), expand=False))
