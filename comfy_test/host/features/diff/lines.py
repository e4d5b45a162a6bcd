"""The terminal lines of a diff. The JSON has in full what these lines shorten."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from comfy_test.host.features.diff.model import Cause, Change, Diff, FindingChange, Side
from comfy_test.model.finding import listed

Tone = Literal["plain", "strong", "quiet", "next", "error", "warning", "note", "passed", "failed", "broken"]

_EXPLAINED = 3
_MOST_OF_A_KIND = 20
_LONGEST_VALUE = 100
_HASH = re.compile(r"\b(?:sha256:)?([0-9a-f]{10})[0-9a-f]{30,}\b")
_NAMED_IN_FULL = ("comfyui", "frontend", "python", "tool")


@dataclass(frozen=True)
class DiffLine:
    """One line of a diff, with its indentation and style."""

    text: str
    depth: int = 0
    tone: Tone = "plain"


def lines_of(diff: Diff) -> list[DiffLine]:
    """Return the lines that show a diff, grouped into sections."""
    if diff.identical:
        scope = " in what both recorded" if diff.not_compared else ""
        return [DiffLine(f"The runs are identical{scope} (verdict: {diff.b.verdict}).")]
    sections = {
        **_causes(diff),
        "BREAKS SAVED WORKFLOWS": [DiffLine(f"{each.node}: {each.message}", 1) for each in diff.breaking],
        "FINDINGS": list(_findings(diff.findings)),
        "LEVELS": _statuses(diff.levels),
        "WORKFLOWS": _statuses(diff.workflows),
        "OUTPUTS": _capped([DiffLine(_change(each), 1) for each in diff.outputs], "outputs"),
        "TIMES": [DiffLine(f"{t.kind} {t.name}  {t.before:.1f} s -> {t.after:.1f} s", 1) for t in diff.times],
        "NOT COMPARED": [DiffLine(gap, 1) for gap in diff.not_compared],
        "RUNS": [*_side("A", diff.a), *_side("B", diff.b)],
    }
    blocks = ([DiffLine(""), DiffLine(title, 0, "strong"), *lines] for title, lines in sections.items() if lines)
    return [line for block in blocks for line in block][1:]


def _causes(diff: Diff) -> dict[str, list[DiffLine]]:
    if not diff.causes:
        return {"CHANGES": [DiffLine("None in what went into the runs, as far as both recorded it.", 1)]}
    if not (diff.findings or diff.outputs or diff.times or diff.levels or diff.a.verdict != diff.b.verdict):
        return {"CHANGES": list(_by_kind(diff.causes))}
    lines: list[DiffLine] = []
    for rank, cause in enumerate(diff.causes[:_EXPLAINED], 1):
        lines += [DiffLine(f"{rank}. {change_text(cause)}", 1, "strong"), DiffLine(cause.reason, 2)]
        # Causes after the first get a next step only if there is evidence, because three guesses do not help.
        step = DiffLine(f"Next: {cause.next}", 2, "next")
        if cause.next and (rank == 1 or cause.evidence) and step not in lines:
            lines.append(step)
    return {"LIKELIEST CAUSES": lines, "OTHER CHANGES": list(_by_kind(diff.causes[_EXPLAINED:]))}


def _by_kind(causes: Sequence[Cause]) -> Iterator[DiffLine]:
    kinds: dict[str, list[DiffLine]] = defaultdict(list)
    for cause in causes:
        kinds[cause.kind].append(DiffLine(change_text(cause), 1))
    for kind, lines in kinds.items():
        yield from lines if kind == "package" else _capped(lines, f"{kind} changes")


def change_text(cause: Cause) -> str:
    """Return a changed input as one short line, such as `package numpy  1.26.4 -> 2.0.0`."""
    if cause.kind in ("file", "graph", "node", "model"):
        fate = "added" if cause.before is None else "removed" if cause.after is None else "changed"
        return f"{cause.kind} {cause.name}  {fate}"
    return _change(cause) if cause.kind in _NAMED_IN_FULL or cause.name == "seed" else f"{cause.kind} {_change(cause)}"


def _change(change: Change) -> str:
    return f"{change.name}  {_value(change.before)} -> {_value(change.after)}"


def _value(value: str | None) -> str:
    short = "(none)" if value is None else _HASH.sub(r"\1", value)
    return (
        short if len(short) <= _LONGEST_VALUE else f"{short[: _LONGEST_VALUE // 2]}...{short[-_LONGEST_VALUE // 2 :]}"
    )


def _findings(changes: Sequence[FindingChange]) -> Iterator[DiffLine]:
    for change in changes:
        found = change.finding
        what = (
            f"{change.before} -> {change.after}" if change.change == "severity" else f"{change.change} {found.severity}"
        )
        places = (found.place, "" if (found.workflow or "") in found.place else f"workflow {found.workflow}")
        yield DiffLine("  ".join(filter(None, (f"{what} {found.code}", *places))), 1, change.after or "passed")
        yield DiffLine(found.message, 2)


def _statuses(changes: Sequence[Change]) -> list[DiffLine]:
    alike: dict[str, list[str]] = defaultdict(list)
    for change in changes:
        alike[f"{_value(change.before)} -> {_value(change.after)}"].append(change.name)
    return [DiffLine(f"{step}: {listed(names, _MOST_OF_A_KIND)}", 1) for step, names in alike.items()]


def _capped(lines: list[DiffLine], noun: str) -> list[DiffLine]:
    if len(lines) <= _MOST_OF_A_KIND + 1:
        return lines
    return [
        *lines[:_MOST_OF_A_KIND],
        DiffLine(f"and {len(lines) - _MOST_OF_A_KIND} more {noun}; see --json", 1, "quiet"),
    ]


def _side(label: str, side: Side) -> Iterator[DiffLine]:
    yield DiffLine(f"{label}: {side.verdict}  {side.lane}  {side.timestamp}  {side.source}", 1, side.verdict)
    if side.reason:
        yield DiffLine(side.reason, 2)
