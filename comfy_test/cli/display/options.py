"""The display flags of every command that runs lanes, and the code that prints the results and exits."""

import json
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from textwrap import indent
from typing import TYPE_CHECKING, Annotated, NoReturn, TextIO

import typer

from comfy_test.cli.display.streams import report_runs_to_github
from comfy_test.cli.flags.options import option
from comfy_test.host.settings.env import is_on

if TYPE_CHECKING:
    from comfy_test.cli.display.view import View
    from comfy_test.host.output.recording import LaneRun
    from comfy_test.host.request import Request

Verbose = Annotated[bool, option("--verbose", "-v", text="Show every log line.")]


@dataclass(frozen=True)
class DisplayOptions:
    """The flags that choose how a run is shown: --json and --verbose."""

    as_json: Annotated[bool, option("--json", text="Print the results as JSON; progress goes to stderr.")] = False
    verbose: Verbose = False

    def view(self, stream: TextIO, parallel: bool = False) -> "View":
        """Return the `View` that prints a run's progress to `stream`."""
        from comfy_test.cli.display.view import View

        console_kinds = [kind for kind in ("error", "warning") if is_on(f"SHOW_CONSOLE_{kind.upper()}S")]
        return View(stream, self.every_line, console_kinds, parallel)

    @property
    def every_line(self) -> bool:
        """Whether every log line is shown, because of --verbose or COMFY_TEST_VERBOSE."""
        return self.verbose or bool(is_on("VERBOSE"))

    def run(self, request: "Request", work: Callable[["View"], list["LaneRun"]]) -> NoReturn:
        """Call `work` with a view, print its results, make the install videos, and exit with the run's code."""
        from comfy_test.host.features.install_video import Drafts, install_video_mode, make_install_video
        from comfy_test.host.run import exit_code

        video, stream = install_video_mode(), sys.stderr if self.as_json else sys.stdout
        say, live = partial(print, file=sys.stderr), None
        if video == "x11":
            from comfy_test.host.features.install_video_live import LiveRecordings

            live = LiveRecordings(request.sources, say)
        drafts = Drafts() if video == "terminal" else None
        with live or drafts or nullcontext():
            with self.view(stream, request.jobs > 1) as view:
                view.listeners += filter(None, [live, drafts])
                runs = work(view)
            view.conclude(runs)
            report_runs_to_github(runs, request.pack, stream)
            if self.as_json:
                print_as_json(runs)
            if request.save_workflows:
                from comfy_test.host.features.save_workflows import save_suite

                print(save_suite(runs, request.save_workflows), file=stream)
            sys.stdout.flush()
            for run in runs:
                make_install_video(run, video, request.sources, say, live, drafts)
        raise typer.Exit(exit_code(runs))


def lane_as_json(run: "LaneRun") -> dict[str, object]:
    """Return a lane's results and folder, as --json prints them."""
    return {**run.results.model_dump(mode="json"), "dir": str(run.folder)}


def print_as_json(runs: Iterable["LaneRun"]) -> None:
    """Print the lanes' results as one JSON array, with only one lane in memory at a time."""
    print("[", end="")
    for number, run in enumerate(runs):
        lane = json.dumps(lane_as_json(run), indent=2)
        print("," if number else "", indent(lane, "  "), sep="\n", end="")
    print("\n]")
