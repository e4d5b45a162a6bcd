"""Reads install.jsonl a line at a time, so that its size doesn't matter."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, Literal, NamedTuple

from comfy_test.errors import BrokenError
from comfy_test.model.levels import LEVELS

Kind = Literal["chapter", "command", "output", "note", "good", "bad"]

PROMPT = "$ "
_VERSION = 1
_LONGEST = 2000
_OTHER_LEVELS = frozenset(name.upper() for name in LEVELS if name != "install")


class Line(NamedTuple):
    """One line of the install log. Its text is as the pack wrote it, and must be escaped before it is shown."""

    t: float
    kind: Kind
    text: str


@dataclass(frozen=True)
class InstallLog:
    """The lines of an install.jsonl file. Each iteration reads the file again."""

    file: Path

    def __iter__(self) -> Iterator[Line]:
        with self.file.open(encoding="utf-8", errors="replace", newline="\n") as records:
            number = 1
            try:
                if (version := json.loads(records.readline())["v"]) != _VERSION:
                    raise BrokenError(f"{self.file} has format {version}, and this comfy-test reads {_VERSION}.")
                for record in records:
                    number += 1
                    yield from lines_in(json.loads(record))
            except (ValueError, LookupError, TypeError, AttributeError):
                raise BrokenError(f"{self.file}, line {number}, is not a line of an install log.") from None


@dataclass(frozen=True)
class InstallLevelLines:
    """The lines of a run's log from the start of the level `install` to that of the next level."""

    log: Iterable[Line]

    def __iter__(self) -> Iterator[Line]:
        onwards = dropwhile(lambda line: (line.kind, line.text) != ("chapter", "INSTALL"), self.log)
        return takewhile(lambda line: line.kind != "chapter" or line.text not in _OTHER_LEVELS, onwards)


def lines_in(row: Mapping[str, Any]) -> Iterator[Line]:
    """Yield the lines of one row of install.jsonl."""
    t, stream, message, is_bad = float(row["t"]), row["s"], row["m"], "bad" in row
    if stream == "chapter":
        yield Line(t, "chapter", message[:_LONGEST])
        return
    for whole in message.removesuffix("\n").split("\n"):
        text = whole.removesuffix("\r")[:_LONGEST]
        if text.startswith(PROMPT):
            yield Line(t, "command", text)
        elif stream == "log":
            yield Line(t, "bad" if is_bad else "note", text)
        else:
            yield Line(t, "output", text)
