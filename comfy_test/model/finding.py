"""A finding: one cause, its place and the next step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, TypedDict, get_args

from pydantic import ByteSize
from typing_extensions import Unpack

from comfy_test.model.base import Data
from comfy_test.model.codes import Code
from comfy_test.model.config import IgnoreRule

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""The gravest first."""

SETUP = "setup"
"""The `level` of a finding made before any level ran."""
SCENARIOS = "scenarios"
"""That of one that a scenario pack made, after the levels."""


class Finding(Data):
    code: str
    severity: Severity
    level: str = SETUP
    message: str
    hint: str
    file: str | None = None
    """From the pack's root, with forward slashes."""
    line: int | None = None
    node: str | None = None
    """A node's type, such as `KSampler`."""
    workflow: str | None = None
    detail: str | None = None
    """Evidence that is too long for the message: a stack, or the end of a log."""
    example: str | None = None
    """A workflow that shows it, by its path in the lane's folder."""
    ignored: bool = False

    def fails(self, strict: bool) -> bool:
        return self.severity == "error" or (strict and self.severity == "warning")

    def under(self, rules: Iterable[IgnoreRule]) -> Finding:
        """As the config would have it. An ignored finding stays in the results, as a note."""
        if any(rule.code == self.code and rule.node in (None, self.node) for rule in rules):
            return self.model_copy(update={"severity": "note", "ignored": True})
        return self

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


class InFile(TypedDict, total=False):
    file: str | None
    line: int | None


class Where(InFile, total=False):
    node: str | None
    workflow: str | None
    detail: str | None


def finding(severity: Severity, code: Code, message: str, hint: str, **where: Unpack[Where]) -> Finding:
    """The way to make a finding: it lets the type checker hold `code` to the list."""
    return Finding(code=code, severity=severity, message=message, hint=hint, **where)


def batches(nodes: Iterable[str], rules: Iterable[IgnoreRule]) -> list[list[str]]:
    """Nodes that can share a finding. One that a rule names gets its own, so that just it can be ignored."""
    named, every = {rule.node for rule in rules}, list(nodes)
    rest = [node for node in every if node not in named]
    return [*([rest] if rest else []), *([node] for node in every if node in named)]


def listed(names: Iterable[str], most: int = 5) -> str:
    """Names for a message: the first few, and how many more."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def size_text(size: float, *, decimal: bool = False) -> str:
    """Formats a number of bytes for a message, as `1.5 GiB`, or with `decimal` as `1.6 GB`."""
    return ByteSize(size).human_readable(decimal, separator=" ")
