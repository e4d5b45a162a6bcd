"""The type of a static Python rule, and the code that merges all of a rule's hits into one finding."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from comfy_test.analysis.program.index import CodeSite
from comfy_test.analysis.program.pack import Program
from comfy_test.model.codes import Code
from comfy_test.model.finding import Finding, finding

_MOST_LISTED = 50


@dataclass(frozen=True)
class Hit:
    """One place that breaks a rule, with words that say what the code does there."""

    file: str
    line: int | None
    what: str
    sure: bool = True
    """Whether the hit is certain. If no hit is certain, the finding is a note whatever the rule's severity."""

    @property
    def place(self) -> str:
        """The place as `file:line`, or as `file` if the hit has no line."""
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Rule:
    """A static Python rule: its code and severity, the function that finds its hits, why they matter, and the fix."""

    code: Code
    severity: Literal["warning", "note"]
    find: Callable[[Program], Iterable[Hit]]
    why: str
    hint: str


def hit(site: CodeSite[ast.AST], what: str, *, sure: bool = True) -> Hit:
    """Create a hit at the file and line of a syntax node."""
    return Hit(site.file.path, site.line, what, sure)


def apply_rules(rules: Iterable[Rule], program: Program) -> list[Finding]:
    """Apply the rules to a program, and return one finding for each rule that has hits."""
    return [_summarise(rule, hits) for rule in rules if (hits := set(rule.find(program)))]


def _summarise(rule: Rule, hits: set[Hit]) -> Finding:
    sure = [found for found in hits if found.sure]
    shown = sorted(sure or hits, key=lambda found: (found.file, found.line or 0, found.what))
    first = shown[0]
    more = f" (and {len(shown) - 1} more)" if len(shown) > 1 else ""
    rows = [f"{found.place} {found.what}" for found in shown[:_MOST_LISTED]]
    if len(shown) > _MOST_LISTED:
        rows.append(f"and {len(shown) - _MOST_LISTED} more")
    return finding(
        rule.severity if sure else "note",
        rule.code,
        f"{first.place} {first.what}{more}. {rule.why}",
        rule.hint,
        file=first.file,
        line=first.line,
        detail="\n".join(rows) if more else None,
    )
