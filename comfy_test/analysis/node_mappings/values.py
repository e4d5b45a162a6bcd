"""The values that the tracer works with. A string, list, dict or None stands for itself, and the rest are here."""

from __future__ import annotations

import ast
from collections import ChainMap
from dataclasses import dataclass, field

from comfy_test.analysis.program.modules import Parts

UNKNOWN = object()
"""A value that is not known. As a key or an item, it stands for any number of further keys or items."""

MOST_ITEMS = 20_000


@dataclass(eq=False)
class Frame:
    """The variables of a module, class body or function call that is being traced, and the values that it returned."""

    path: str
    names: ChainMap[str, object] = field(default_factory=ChainMap)
    returned: list[object] = field(default_factory=list)

    def inner(self) -> Frame:
        """Return a new frame for a nested scope, which can read the names of this frame."""
        return Frame(self.path, self.names.new_child())


@dataclass(frozen=True)
class Module:
    """A module or package of the pack, as a value that an import gives."""

    place: Parts


@dataclass(eq=False)
class Class:
    """A class of the pack. The same object also stands for any instance of the class."""

    name: str
    bases: list[Class]
    attributes: dict[str, object]

    def attribute(self, name: str) -> object:
        """Return an attribute of the class or of its bases, or UNKNOWN. A method is bound to this class."""
        if name in ("__name__", "__qualname__"):
            return self.name
        lineage = [self]
        for owner in lineage:
            if name in owner.attributes:
                found = owner.attributes[name]
                return Function(found.node, found.frame, self) if isinstance(found, Function) else found
            lineage += [base for base in owner.bases if base not in lineage]
        return UNKNOWN


@dataclass(eq=False)
class Function:
    """A function of the pack, with the frame that defined it and, for a method, its class."""

    node: ast.FunctionDef | ast.AsyncFunctionDef
    frame: Frame
    owner: Class | None = None


def items_of(value: object) -> list[object]:
    """Return the items of a list or the keys of a dict. UNKNOWN stands for the items that are not known."""
    return (
        list(value)[:MOST_ITEMS] + ([UNKNOWN] if len(value) > MOST_ITEMS else [])
        if isinstance(value, list | dict)
        else [UNKNOWN]
    )


def key_of(value: object) -> object:
    """Return the value as a dict key: itself if it is a string, and otherwise UNKNOWN."""
    return value if isinstance(value, str) else UNKNOWN


def table_of(value: object) -> dict[object, object]:
    """Return a new dict with what `dict(value)` would hold."""
    if isinstance(value, dict):
        return dict(value)
    pairs = (item if isinstance(item, list) and len(item) == 2 else [UNKNOWN, UNKNOWN] for item in items_of(value))
    return {key_of(key): item for key, item in pairs}


def either(first: object, second: object) -> object:
    """Return a value that stands for both alternatives.

    Lists and dicts are merged, because a node counts if any branch registers it.
    """
    if first is second or second is None or (isinstance(first, str) and first == second):
        return first
    if first is None:
        return second
    if isinstance(first, dict) or isinstance(second, dict):
        return table_of(first) | table_of(second)
    if isinstance(first, list) or isinstance(second, list):
        return items_of(first) + items_of(second)
    return UNKNOWN
