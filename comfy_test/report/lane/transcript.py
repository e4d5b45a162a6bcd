"""Turns a run's events into lines of text. The install replay shows all, and a workflow's page shows its own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby, takewhile
from typing import NamedTuple

from comfy_test.model import event as ev
from comfy_test.report.visible import shortened, visible

_PROMPT = "$ "
_LONGEST_LINE = 4000
# The page must stay well under the 100 MB that GitHub allows a file. Each line also costs the browser some work.
_BUDGET_BYTES = 40_000_000
_BYTES_PER_LINE = 60
_OUTPUT = frozenset({"output", "browser"})


class Line(NamedTuple):
    """One line of the report's log, with its time and the kind that decides its style."""

    n: int
    """The number of its event, by which the page links to it."""
    t: float
    kind: str
    text: str


def chapter_of(event: ev.Event) -> str | None:
    """Return the title of the chapter that an event starts, or None if it starts none."""
    if isinstance(event, ev.LevelStarted):
        return event.level.upper()
    return event.text if isinstance(event, ev.Step) and event.chapter else None


def lines_of(entry: ev.Entry, logged: str) -> Iterator[Line]:
    """Yield the log lines of an event. `logged` is the event's text in session.log."""
    chapter = chapter_of(entry.event)
    kind = kind_of(entry.event)
    for text in [chapter] if chapter else logged.rstrip("\n").split("\n"):
        yield Line(entry.n, entry.t, kind, visible(shortened(text.rstrip("\r"), _LONGEST_LINE)))


def typed_commands(lines: Sequence[Line]) -> list[str]:
    """Return the commands that a person would type to install the pack."""
    onwards = dropwhile(lambda line: (line.kind, line.text) != ("chapter", ev.PACK_CHAPTER), lines)
    next(onwards, None)
    chapter = takewhile(lambda line: line.kind not in ("level", "chapter"), onwards)
    return [line.text.removeprefix(_PROMPT) for line in chapter if line.kind == "command"]


def within_budget(lines: list[Line], budget: int = _BUDGET_BYTES) -> list[Line]:
    """Remove the middle of the longest stretches of output, until the remaining lines fit in `budget` bytes."""
    stretches = [(is_output, list(group)) for is_output, group in groupby(lines, lambda line: line.kind in _OUTPUT)]
    each_end = max((len(stretch) for _, stretch in stretches), default=0) // 2
    while each_end > 1 and sum(len(line.text.encode()) + _BYTES_PER_LINE for line in lines) > budget:
        each_end = each_end * 2 // 3
        lines = [line for is_output, part in stretches for line in (_ends(part, each_end) if is_output else part)]
    return lines


def _ends(stretch: list[Line], keep: int) -> list[Line]:
    left_out = len(stretch) - 2 * keep
    if left_out < 2:
        return stretch
    gap = stretch[keep]._replace(kind="warning", text=f"… {left_out:,} lines are left out here. session.log has them.")
    return [*stretch[:keep], gap, *stretch[-keep:]]


def kind_of(event: ev.Event) -> str:
    """Return the kind of an event's log lines, which the page uses as a CSS class."""
    match event:
        case ev.Log(source="browser"):
            return "browser"
        case ev.Log(source="install" | "build") if event.text.startswith(_PROMPT):
            return "command"
        case ev.Log():
            return "output"
        case ev.LevelStarted():
            return "level"
        case ev.Step(chapter=True):
            return "chapter"
        case ev.Found(finding=found) if found.severity != "note":
            return found.severity
        case ev.WorkflowEnded(status="fail") | ev.LevelEnded(outcome="broken") | ev.RunEnded(outcome="broken"):
            return "error"
    return "step"
