"""Helpers for the rules, which find the DOM elements that a script creates or inserts and read CSS selectors."""

from __future__ import annotations

import re
from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import accessed
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import UNKNOWN, global_path, member, origins, text

# For each method that inserts content, this gives the position of the first argument that it inserts.
_INSERTS = {
    **dict.fromkeys(("append", "appendChild", "prepend", "insertBefore", "before", "after"), 0),
    **dict.fromkeys(("replaceChild", "replaceChildren", "replaceWith"), 0),
    **dict.fromkeys(("insertAdjacentElement", "insertAdjacentHTML"), 1),
}
_TAKE_SEVERAL = frozenset({"append", "prepend", "before", "after", "replaceChildren", "replaceWith"})
# An unclosed comment or string runs to the end, so that nothing is scanned twice.
_TOKEN = re.compile(
    r"""/\*.*?(?:\*/|\Z)|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\\.|[^{};,()/"'\\]+|.""",
    re.DOTALL,
)
_GROUPS = ("@media", "@supports", "@layer", "@container", "@starting-style")
_NAME = re.compile(rf"[\w{UNKNOWN}-]+")
_NEGATION = re.compile(r":not\([^()]*\)")


def insertions(script: Script) -> Iterator[tuple[Node, Node, Node]]:
    """Yield the call, the parent element and the content of each insertion into the DOM."""
    for method, first in _INSERTS.items():
        for call in script.calls(method):
            if call.receiver and (arguments := call.node.get("arguments")):
                contents = arguments.children[first : None if method in _TAKE_SEVERAL else first + 1]
                yield from ((call.node, call.receiver, content) for content in contents)
    for call in script.calls("$el"):
        if parent := member(call.node.argument(1), "parent"):
            yield call.node, parent, call.node


def style_element(node: Node | None, *keys: str) -> Node | None:
    """Return the call that created a `<style>` element, if `node` is that element or its property `keys`."""
    return created_as(node, ("style",), keys)


def created_as(node: Node | None, tags: tuple[str, ...], keys: tuple[str, ...] = ()) -> Node | None:
    """Return the call that created the HTML element behind `node`, if the element has one of `tags`.

    `keys` is the path of properties from the element to `node`. It is empty if `node` is the element itself.
    """
    for value in origins(node, reassigned=True):
        call = value.node
        if call is None or call.type != "call_expression" or value.keys != keys:
            continue
        if global_path(call.children[0]) == ("Object", "assign"):
            call = call.argument(0)
        if call and call.type == "call_expression" and _tag_made_by(call) in tags:
            return call
    return None


def in_shadow_root(node: Node | None) -> bool:
    """Return whether `node` may be a shadow root, or may be reached through one."""
    return any("shadowRoot" in value.keys or _attaches_shadow(value.node) for value in origins(node, reassigned=True))


def _tag_made_by(call: Node) -> str:
    callee = call.children[0]
    is_el = (callee.text if callee.type == "identifier" else accessed(callee)) == "$el"
    if not is_el and global_path(callee) != ("document", "createElement"):
        return ""
    return text(call.argument(0)).lower().partition(".")[0]


def _attaches_shadow(node: Node | None) -> bool:
    return node is not None and node.type == "call_expression" and accessed(node.children[0]) == "attachShadow"


def selectors(sheet: str) -> Iterator[str]:
    """Yield each outermost selector of a style sheet.

    Nested selectors are limited by the outer one, and rules such as `@keyframes` select nothing, so both are skipped.
    An unknown part in a place where whole rules could be is yielded as a selector too.
    """
    listed: list[list[str]] = [[]]
    skipped = brackets = 0
    for match in _TOKEN.finditer(sheet):
        token = match.group()
        if skipped:
            skipped += (token == "{") - (token == "}")
        elif token in ("{", "}") or (token == ";" and not brackets):
            prelude = ["".join(parts).strip() for parts in listed]
            if not prelude[0].startswith("@"):
                yield from (one for one in prelude if one and (token == "{" or UNKNOWN in one))
            skipped = int(token == "{" and not prelude[0].lower().startswith(_GROUPS))
            listed, brackets = [[]], 0
        elif token == "," and not brackets:
            listed.append([])
        elif not token.startswith("/*"):
            brackets += (token == "(") - (token == ")")
            listed[-1].append(token)
    if any(UNKNOWN in token for parts in listed for token in parts):
        yield UNKNOWN


def names_in(selector: str) -> list[str]:
    """Return the classes, ids, tags and attributes that an element or its surroundings need to match a selector."""
    return [name.removeprefix("data-") for name in _NAME.findall(_NEGATION.sub("", selector))]
