"""Findings, which each report one problem with its place and its fix, and helpers that format their messages."""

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
"""All severities, with the most serious first."""

SETUP = "setup"
"""The `level` of a finding made before any level ran."""
SCENARIOS = "scenarios"
"""The `level` of a finding that a scenario pack made after the levels."""


class Finding(Data):
    """One reported problem, with a code, a severity, a place and a hint that says how to fix it."""

    code: str
    severity: Severity
    level: str = SETUP
    message: str
    hint: str
    file: str | None = None
    """The file's path relative to the pack's root, with forward slashes."""
    line: int | None = None
    node: str | None = None
    """A node's type, such as `KSampler`."""
    workflow: str | None = None
    detail: str | None = None
    """Evidence that is too long for the message: a stack, or the end of a log."""
    example: str | None = None
    """The path, relative to the lane's folder, of a workflow that shows the problem."""
    pictures: tuple[str, ...] = ()
    """The paths, relative to the lane's folder, of screenshots that show the problem."""
    ignored: bool = False

    def fails(self, strict: bool) -> bool:
        """Return whether this finding fails the run. An error always does, and a warning does if `strict` is set."""
        return self.severity == "error" or (strict and self.severity == "warning")

    def under(self, rules: Iterable[IgnoreRule]) -> Finding:
        """Return this finding with the config's `ignore` rules applied. An ignored finding becomes a note."""
        if any(rule.code == self.code and rule.node in (None, self.node) for rule in rules):
            return self.model_copy(update={"severity": "note", "ignored": True})
        return self

    @property
    def place(self) -> str:
        """The finding's place as `file:line`, as `file`, or as an empty string if it has none."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""


class InFile(TypedDict, total=False):
    """The fields of a finding that give its file and line."""

    file: str | None
    line: int | None


class Where(InFile, total=False):
    """The optional fields of a finding that give its place and its evidence."""

    node: str | None
    workflow: str | None
    detail: str | None


def finding(severity: Severity, code: Code, message: str, hint: str, **where: Unpack[Where]) -> Finding:
    """Create a finding. Use this instead of the class, so that the type checker can check `code`."""
    return Finding(code=code, severity=severity, message=message, hint=hint, **where)


def batches(nodes: Iterable[str], rules: Iterable[IgnoreRule]) -> list[list[str]]:
    """Split nodes into groups that can share one finding.

    A node that an `ignore` rule names gets a group of its own, so that the rule can ignore that node alone.
    """
    named, every = {rule.node for rule in rules}, list(nodes)
    rest = [node for node in every if node not in named]
    return [*([rest] if rest else []), *([node] for node in every if node in named)]


def listed(names: Iterable[str], most: int = 5) -> str:
    """Join names for a message. After the first `most` names, say only how many more there are."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def counted(number: int, noun: str) -> str:
    """Format a number with a noun in the singular or the plural, such as `1 node` or `2 nodes`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def size_text(size: float, *, decimal: bool = False) -> str:
    """Format a number of bytes for a message, as `1.5 GiB`, or with `decimal` as `1.6 GB`."""
    return ByteSize(size).human_readable(decimal, separator=" ")
