"""The types that every JavaScript rule takes and returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.namespaces import Namespaces
from comfy_test.model.codes import Code

Hit = tuple[Node, str]
"""A place in a script that breaks a rule, and the message for it."""


@dataclass(frozen=True)
class Pack:
    """What the rules know about the pack that a script belongs to."""

    namespaces: Namespaces
    node_ids: frozenset[str] | None
    """The ids of the pack's nodes on the server, or None if they are not known."""
    browser_nodes: frozenset[str]
    """The node types that the pack's scripts register."""


@dataclass(frozen=True)
class Rule:
    """A JavaScript rule: its code, the function that finds its hits in a script, and its hint."""

    code: Code
    find: Callable[[Script, Pack], Iterable[Hit]]
    hint: str
    """The hint of the rule's findings, in which `{namespace}` is replaced by the pack's namespace."""
    about_names: bool = False


def quoted(name: str) -> str:
    """Format a piece of a script for a one-line message: in backticks, and shortened if it is long."""
    shown = " ".join(name.replace(UNKNOWN, "…").split())
    return f"`{shown}`" if len(shown) <= 80 else f"`{shown[:79]}…`"
