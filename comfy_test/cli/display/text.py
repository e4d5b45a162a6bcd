"""Helpers that print findings and a pack's own text safely on a terminal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from comfy_test.model.finding import SEVERITIES, Finding
from comfy_test.report.visible import visible

COLOURS = {
    **dict.fromkeys(("passed", "pass"), "green"),
    **dict.fromkeys(("failed", "fail", "error"), "red"),
    **dict.fromkeys(("skipped", "warning"), "yellow"),
    "broken": "magenta",
    "note": "blue",
}
_STACK_LINES = 8
_SHOWS_ITS_STACK = ("node-hangs", "node-deadlocks", "server-hangs", "socket-down")


def console_on(stream: TextIO) -> Console:
    """Return a Rich console for `stream` that interprets no markup."""
    # Without a terminal, a line is never wrapped, so that users can search for it.
    return Console(file=stream, highlight=False, markup=False, emoji=False, soft_wrap=not stream.isatty())


def escaped_text(text: object, style: str = "") -> Text:
    """Return text with its control characters escaped, so that a pack can't move the cursor or set a colour."""
    return Text(visible(str(text)), style)


def print_indented(console: Console, text: Text) -> None:
    """Print text with each of its lines indented by two spaces."""
    if console.soft_wrap:
        console.print(Text("\n").join(Text("  ") + line for line in text.split()))
    else:
        console.print(Padding(text, (0, 0, 0, 2), expand=False))


def print_findings(console: Console, findings: Iterable[Finding]) -> None:
    """Print findings with their places and hints, the most severe first."""
    for found in sorted(findings, key=lambda found: SEVERITIES.index(found.severity)):
        label = "ignored" if found.ignored else found.severity
        places = [found.place, found.workflow and found.workflow not in found.place and f"workflow {found.workflow}"]
        heading = Text.assemble((label, f"bold {COLOURS[found.severity]}"), " ", escaped_text(found.code, "bold"))
        console.print(heading + escaped_text("".join(f"  {place}" for place in places if place), "dim"))
        print_indented(console, escaped_text(found.message))
        if found.detail and found.code in _SHOWS_ITS_STACK:
            print_indented(console, escaped_text("\n".join(found.detail.splitlines()[-_STACK_LINES:]), "dim"))
        print_indented(console, Text("Next: ", "cyan") + escaped_text(found.hint))
