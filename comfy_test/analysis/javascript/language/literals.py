"""Reads string literals, property names and destructuring patterns from a script's syntax tree."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.tree import ACCESSES, Node

COMPUTED = "[…]"
"""The placeholder for a property whose name is computed at run time."""

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_LONGEST_KEY = 200
_MOST_KEYS = 16


def characters(piece: Node) -> str:
    """Return the characters that a fragment or an escape sequence of a string literal stands for."""
    if piece.type != "escape_sequence":
        return piece.text
    body = piece.text[1:]
    if len(body) > 1 and body[0] in "xu":
        point = int(body[1:].strip("{}"), 16)
        # Half of a surrogate pair can't be written to a report.
        return "\ufffd" if point > 0x10FFFF or 0xD800 <= point <= 0xDFFF else chr(point)
    return _ESCAPES.get(body, body)


def string(node: Node | None) -> str | None:
    """Return the value of a string or template literal, or None for another node or a template with substitutions."""
    if node is None or node.type not in ("string", "template_string"):
        return None
    if any(piece.type == "template_substitution" for piece in node.children):
        return None
    return "".join(characters(piece) for piece in node.children)


def key(node: Node | None) -> str:
    """Return the property name that `node` spells as `name`, as `"name"`, or as a variable that holds one string."""
    if node is not None and node.type == "computed_property_name":
        node = node.child(0)
    if node is not None and node.type == "identifier" and node.binding and len(node.binding.values) == 1:
        value = node.binding.values[0]
        node = value.node if value and not value.keys else None
    if node is None or node.end - node.start > _LONGEST_KEY:
        return COMPUTED
    return node.text if "property_identifier" in node.type else string(node) or COMPUTED


def accessed(node: Node | None) -> str | None:
    """Return the name `b` for `a.b` and `a["b"]`, or None if `node` is not a property access."""
    return key(node.get("property") or node.get("index")) if node and node.type in ACCESSES else None


def targets(pattern: Node | None) -> Iterator[tuple[Node, tuple[str, ...] | None]]:
    """Yield each target that a pattern assigns to, with the property names that lead to it, or None if none do."""
    stack: list[tuple[Node | None, tuple[str, ...] | None]] = [(pattern, ())]
    while stack:
        node, keys = stack.pop()
        if node is None:
            continue
        if keys and len(keys) > _MOST_KEYS:
            keys = None
        if node.type == "object_pattern":
            stack.extend((child, keys) for child in node.children)
        elif node.type == "pair_pattern":
            stack.append((node.get("value"), None if keys is None else (*keys, key(node.get("key")))))
        elif node.type in ("assignment_pattern", "object_assignment_pattern"):
            stack.append((node.get("left"), keys))
        elif node.type in ("array_pattern", "rest_pattern"):
            stack.extend((child, None) for child in node.children)
        elif node.type == "shorthand_property_identifier_pattern":
            yield node, None if keys is None else (*keys, node.text)
        else:
            yield node, keys
