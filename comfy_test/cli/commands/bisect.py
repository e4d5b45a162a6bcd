"""The `comfy-test bisect` command."""

import json
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.flags.options import option, takes, without
from comfy_test.cli.flags.request import request_of

if TYPE_CHECKING:
    from comfy_test.host.features.bisect.history import Commit
    from comfy_test.host.request import Request
    from comfy_test.model.event import Entry

_COLOURS = {"good": "green", "bad": "red", "skip": "yellow", "other": "yellow", "broken": "magenta"}


@takes(request=without(request_of, "comfyui_version", "refresh"))
def bisect(
    good: Annotated[str, option(text="A ComfyUI tag, branch or commit on which the pack passes.", metavar="REF")],
    bad: Annotated[str, option(text="A later version on which the pack fails, or latest.", metavar="REF")],
    request: "Request",
    as_json: Annotated[bool, option("--json", text="Print the answer and each step as JSON.")] = False,
    verbose: Annotated[bool, option("--verbose", "-v", text="Show each commit's run, with every log line.")] = False,
) -> None:
    """Find the ComfyUI commit that broke a pack, and print its SHA and subject."""
    from comfy_test.cli.display.options import DisplayOptions
    from comfy_test.cli.display.text import escaped_text
    from comfy_test.host.features.bisect import bisection, output
    from comfy_test.host.features.bisect.faults import EXIT_CODES
    from comfy_test.host.settings.env import is_on

    progress = _Progress()
    with ExitStack() as stack:
        if verbose or is_on("VERBOSE"):
            view = stack.enter_context(DisplayOptions(verbose=True).view(sys.stderr))
            outcome = bisection.bisect(request, good, bad, progress, [view])
        else:
            if progress.console.is_terminal:
                stack.enter_context(progress.status)
            outcome = bisection.bisect(request, good, bad, progress, [progress.follow])
    for line in ["", *output.conclusion(outcome)]:
        progress.say(line)
    if as_json:
        print(json.dumps(output.as_json(outcome), indent=2))
    elif outcome.answer:
        print(escaped_text(outcome.answer).plain)
    raise typer.Exit(EXIT_CODES[outcome.ending])


class _Progress:
    """The progress display of a search: a line for each commit and, on a terminal, the current step of its run."""

    def __init__(self) -> None:
        from comfy_test.cli.display.text import console_on

        self.console = console_on(sys.stderr)
        self.status = self.console.status("Reading the pack")
        self._commit = ""

    def say(self, line: str, verdict: str = "") -> None:
        from comfy_test.cli.display.text import escaped_text

        text = escaped_text(line)
        text.stylize(_COLOURS.get(verdict, ""), 0, len(verdict))
        self.console.print(text, soft_wrap=True)

    def trying(self, commit: "Commit") -> None:
        self._commit = commit.sha[:8]

    def follow(self, entry: "Entry") -> None:
        from comfy_test.cli.display.text import escaped_text

        event = entry.event
        if event.type == "step" and event.kind == "slow":
            self.say(event.text)  # A slow step takes minutes, so it gets a line of its own.
        if event.type == "step" or event.type == "level_started":
            self.status.update(escaped_text(f"{self._commit}: {event.text if event.type == 'step' else event.level}"))
