"""Printing in a GitHub Actions job, whose runner takes some lines of output as orders."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TextIO, cast

if TYPE_CHECKING:
    from comfy_test.host.output.recording import LaneRun


class Guarded(io.TextIOBase):
    """A stream on which nothing that a pack wrote, whichever command prints it, can pose as a workflow command."""

    def __init__(self, stream: TextIO) -> None:
        self.unguarded = stream
        self._line = ""

    def write(self, text: str) -> int:
        from comfy_test.report.github_commands import defused

        # A command may arrive in pieces, so each is judged together with the start of its line.
        safe = defused(self._line + text)
        self.unguarded.write(safe[len(self._line) :])
        self._line = safe[max(safe.rfind("\n"), safe.rfind("\r")) + 1 :]
        return len(text)

    def flush(self) -> None:
        if not self.unguarded.closed:
            self.unguarded.flush()

    def isatty(self) -> bool:
        return self.unguarded.isatty()

    def fileno(self) -> int:
        return self.unguarded.fileno()


def on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def guard_output() -> None:
    if on_github():
        sys.stdout, sys.stderr = cast(TextIO, Guarded(sys.stdout)), cast(TextIO, Guarded(sys.stderr))


def tell_of_runs(runs: Sequence[LaneRun], pack: str, stream: TextIO) -> None:
    if on_github():
        from comfy_test.host.github import summarise_runs

        _order(summarise_runs([run.results for run in runs], pack), stream)


def tell_of_lanes_not_run(reasons: Mapping[str, str], stream: TextIO) -> None:
    if on_github():
        from comfy_test.host.github import summarise_not_run

        _order(summarise_not_run(reasons), stream)


def _order(commands: Iterable[object], stream: TextIO) -> None:
    for command in commands:
        print(command, file=getattr(stream, "unguarded", stream), flush=True)
