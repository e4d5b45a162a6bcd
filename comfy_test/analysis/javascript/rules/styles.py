"""Rules for the CSS that a script adds to the page."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import accessed
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import definition, global_path, member, text
from comfy_test.analysis.javascript.rules.elements import in_shadow_root, insertions, names_in, selectors, style_element
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

_CONTENT = ("textContent", "innerHTML", "innerText")
_READ_AT_LEAST = 500_000
"""How many characters of CSS are read for one script, in addition to twice the script's size.

The CSS can be longer than the script, because a constant may be imported or be injected many times.
"""


def global_selectors(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each injected style sheet that has a selector outside the pack's namespace."""
    for node, sheet in _sheets(script):
        outside = [one for one in dict.fromkeys(selectors(sheet)) if all(map(pack.namespaces.excludes, names_in(one)))]
        if outside:
            more = f" and {len(outside) - 1} more" if len(outside) > 1 else ""
            yield (
                node,
                f"Injects CSS for {quoted(outside[0])}{more}, which is not specific to this pack.",
            )


def unreadable_css(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each injected style sheet whose selectors are computed, so that they can't be checked."""
    for node, sheet in _sheets(script):
        for selector in selectors(sheet):
            names = names_in(selector)
            if not any(map(pack.namespaces.owns, names)) and not all(map(pack.namespaces.excludes, names)):
                yield node, "Injects CSS that is not a literal, so what it restyles can't be checked."
                break


def _sheets(script: Script) -> Iterator[tuple[Node, str]]:
    allowance = 2 * len(script.source) + _READ_AT_LEAST
    for node, content, is_markup in _injections(script):
        found = text(content, limit=allowance)
        allowance -= len(found)
        if not is_markup:
            yield node, found
            continue
        for element in found.split("<style")[1:]:
            yield node, element.partition(">")[2].partition("</style")[0]


def _injections(script: Script) -> Iterator[tuple[Node, Node | None, bool]]:
    """Yield each injection's place and content, and whether the content is HTML that may hold `<style>`."""
    inserted = list(insertions(script))
    confined = {style_element(content) for _, parent, content in inserted if in_shadow_root(parent)}

    def is_page_style(node: Node | None, *keys: str) -> bool:
        element = style_element(node, *keys)
        return element is not None and element not in confined

    for write in script.writes:
        if write.value and write.key in _CONTENT and is_page_style(write.owner):
            yield write.node, write.value, False
        elif write.key == "innerHTML" and not style_element(write.owner) and not in_shadow_root(write.owner):
            yield write.node, write.value, True
    for node, parent, content in inserted:
        if is_page_style(parent):
            yield node, _text_of(content), False
        elif accessed(node.children[0]) == "insertAdjacentHTML" and not in_shadow_root(parent):
            yield node, content, True
    for call in script.calls("$el"):
        for given in filter(None, (member(call.node.argument(1), name) for name in _CONTENT)):
            if is_page_style(call.node):
                yield call.node, given, False
    for call in script.calls("insertRule"):
        on_page = (global_path(call.receiver) or ())[:2] == ("document", "styleSheets")
        if on_page or is_page_style(call.receiver, "sheet"):
            yield call.node, call.node.argument(0), False


def _text_of(content: Node) -> Node | None:
    made = definition(content)
    if made and made.type == "call_expression" and accessed(made.children[0]) == "createTextNode":
        return made.argument(0)
    return content
