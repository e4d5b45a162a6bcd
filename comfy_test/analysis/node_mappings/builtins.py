"""Imitates the few built-in operations of Python with which packs build their node mappings."""

from __future__ import annotations

import ast
import re

from comfy_test.analysis.node_mappings.values import UNKNOWN, items_of, key_of, table_of

_LONGEST_TEXT = 1000
_STRING_METHODS = frozenset({"lower", "upper", "title", "strip", "replace", "removeprefix", "removesuffix"})


def concatenate(pieces: list[object]) -> object:
    """Join strings. Return UNKNOWN if a piece is not a known string, or if the result is too long."""
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "".join(texts) if len(texts) == len(pieces) and sum(map(len, texts)) <= _LONGEST_TEXT else UNKNOWN


def operate(operator: ast.operator, left: object, right: object) -> object:
    """Return the result of `|` on dicts or of `+` on lists or strings, and UNKNOWN for any other operation."""
    if isinstance(operator, ast.BitOr) and (isinstance(left, dict) or isinstance(right, dict)):
        return table_of(left) | table_of(right)
    if isinstance(operator, ast.Add) and (isinstance(left, list) or isinstance(right, list)):
        return items_of(left) + items_of(right)
    return concatenate([left, right]) if isinstance(operator, ast.Add) else UNKNOWN


def call_builtin(name: str, arguments: list[object], keywords: dict[object, object]) -> object:
    """Return the result of a call such as `dict(...)` or `list(...)`, or UNKNOWN for an unsupported function."""
    if name in ("dict", "OrderedDict"):
        return table_of(arguments[0] if arguments else {}) | keywords
    if name in ("list", "tuple", "sorted"):
        return items_of(arguments[0]) if arguments else []
    if name == "Schema":  # This is the `io.Schema(node_id=...)` of a V3 node.
        return {"node_id": keywords.get("node_id", arguments[0] if arguments else UNKNOWN)}
    return UNKNOWN


def call_method(receiver: object, name: str, arguments: list[object], keywords: dict[object, object]) -> object:
    """Apply a method to a known dict, list or string. Return its result, or UNKNOWN if that is not known."""
    match receiver, name, arguments:
        case dict(table), "update", _:
            table.update(table_of(arguments[0] if arguments else {}) | keywords)
        case dict(table), "setdefault", [key, value]:
            return table.setdefault(key_of(key), value)
        case dict(table), "get", [str(key), *default]:
            return table.get(key, UNKNOWN if UNKNOWN in table else next(iter(default), None))
        case dict(table), "items", []:
            return [[key, value] for key, value in table.items()]
        case dict(table), "keys" | "values", []:
            return list(table if name == "keys" else table.values())
        case dict(table), "copy", []:
            return dict(table)
        case list(items), "append" | "insert", [*_, item]:
            items.append(item)
        case list(items), "extend", [more]:
            items.extend(items_of(more))
        case str(text), "format", _:
            fields = iter(arguments)
            pieces = re.split(r"(\{[^{}]*\})", text)
            return concatenate([next(fields, UNKNOWN) if p == "{}" else UNKNOWN if "{" in p else p for p in pieces])
        case str(text), _, _ if name in _STRING_METHODS and all(isinstance(given, str) for given in arguments):
            try:
                return concatenate([getattr(text, name)(*arguments)])
            except TypeError:  # The pack passed the wrong number of arguments.
                return UNKNOWN
    return UNKNOWN
