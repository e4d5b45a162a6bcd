"""What is known of a value: a string, list, dict or None stands for itself, and the rest are the classes here."""

from __future__ import annotations

import ast
from collections import ChainMap
from dataclasses import dataclass, field

from comfy_test.analysis.program.modules import Parts

UNKNOWN = object()
"""Any value. As a key or an item, it stands for any number of further ones."""

MOST_ITEMS = 20_000


@dataclass(eq=False)
class Frame:
    path: str
    names: ChainMap[str, object] = field(default_factory=ChainMap)
    returned: list[object] = field(default_factory=list)

    def inner(self) -> Frame:
        return Frame(self.path, self.names.new_child())


@dataclass(frozen=True)
class Module:
    place: Parts


@dataclass(eq=False)
class Class:
    """A class of the pack, and any instance of it."""

    name: str
    bases: list[Class]
    attributes: dict[str, object]

    def attribute(self, name: str) -> object:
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
    node: ast.FunctionDef | ast.AsyncFunctionDef
    frame: Frame
    owner: Class | None = None


def items_of(value: object) -> list[object]:
    return (
        list(value)[:MOST_ITEMS] + [UNKNOWN] * (len(value) > MOST_ITEMS)
        if isinstance(value, list | dict)
        else [UNKNOWN]
    )


def key_of(value: object) -> object:
    return value if isinstance(value, str) else UNKNOWN


def table_of(value: object) -> dict[object, object]:
    """What `dict(value)` holds."""
    if isinstance(value, dict):
        return dict(value)
    pairs = (item if isinstance(item, list) and len(item) == 2 else [UNKNOWN, UNKNOWN] for item in items_of(value))
    return {key_of(key): item for key, item in pairs}


def either(first: object, second: object) -> object:
    """A value that may be one or the other. Collections are united: a node counts if any branch registers it."""
    if first is second or second is None or (isinstance(first, str) and first == second):
        return first
    if first is None:
        return second
    if isinstance(first, dict) or isinstance(second, dict):
        return table_of(first) | table_of(second)
    if isinstance(first, list) or isinstance(second, list):
        return items_of(first) + items_of(second)
    return UNKNOWN
