"""Reads install.jsonl a line at a time, so that its size doesn't matter."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from comfy_test.errors import BrokenError

Kind = Literal["chapter", "command", "output", "note", "good", "bad"]

PROMPT = "$ "
_VERSION = 1
_LONGEST = 2000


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
                    fields = json.loads(record)
                    yield from _lines(float(fields["t"]), fields["s"], fields["m"], "bad" in fields)
            except (ValueError, LookupError, TypeError, AttributeError):
                raise BrokenError(f"{self.file}, line {number}, is not a line of an install log.") from None


def _lines(t: float, stream: str, message: str, is_bad: bool) -> Iterator[Line]:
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
