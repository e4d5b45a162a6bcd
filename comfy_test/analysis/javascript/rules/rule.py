"""What a rule is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.namespaces import Namespaces
from comfy_test.model.codes import Code

Hit = tuple[Node, str]
"""A place and its message."""


@dataclass(frozen=True)
class Pack:
    namespaces: Namespaces
    node_ids: frozenset[str] | None
    """The server's nodes of this pack. None if they aren't known."""
    browser_nodes: frozenset[str]
    """The node types that its scripts register."""


@dataclass(frozen=True)
class Rule:
    code: Code
    find: Callable[[Script, Pack], Iterable[Hit]]
    hint: str
    """`{namespace}` stands for the pack's namespace."""
    about_names: bool = False


def quoted(name: str) -> str:
    """A piece of the script, fit for a one-line message."""
    shown = " ".join(name.replace(UNKNOWN, "…").split())
    return f"`{shown}`" if len(shown) <= 80 else f"`{shown[:79]}…`"
