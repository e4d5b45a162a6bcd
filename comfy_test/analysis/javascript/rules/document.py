"""Rules for listeners and elements that a script adds to the page itself, outside the pack's own nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import accessed
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import UNKNOWN, global_path, origins, spelled, text
from comfy_test.analysis.javascript.rules.elements import created_as, insertions, names_in
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

_LOOK_UPS = frozenset(
    {"getElementById", "querySelector", "querySelectorAll", "getElementsByTagName", "getElementsByClassName"}
)
_HEAD = re.compile(r'document\.(head\b|\w+\("head"\))')
_ONE_LINK = re.compile(r"\s*<link\b[^<>]*>\s*", re.IGNORECASE)


def listeners(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each event listener that the script adds to `document`."""
    events = [(call.node, call.receiver, text(call.node.argument(0))) for call in script.calls("addEventListener")]
    events += [
        (write.node, write.owner, write.key[2:])
        for write in script.writes
        if write.key.startswith("on") and write.value and write.value.type != "null"
    ]
    for node, target, event in events:
        if global_path(target) == ("document",):
            what = "events" if event == UNKNOWN else quoted(event)
            yield node, f"Listens for {what} on `document`, so it runs for the whole page."


def injections(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each place where the script inserts an element into a part of the page that all packs share."""
    # A style sheet or a library must go into the page, and takes no room there. The CSS rules check a sheet's content.
    inserted = [(node, parent) for node, parent, content in insertions(script) if not _only_loads(content)]
    inserted += [(write.node, write.owner) for write in script.writes if write.key == "innerHTML" and text(write.value)]
    for node, parent in inserted:
        if (place := _shared_element(parent, pack)) and not _HEAD.match(place):
            yield node, f"Inserts an element into {quoted(place)}, which every pack shares."
    for call in script.calls("write", "writeln"):
        if global_path(call.receiver) == ("document",):
            yield call.node, "Inserts an element into `document`, which every pack shares."


def _only_loads(content: Node) -> bool:
    return bool(created_as(content, ("style", "link", "script")) or _ONE_LINK.fullmatch(text(content)))


def _shared_element(node: Node, pack: Pack) -> str | None:
    path = global_path(node)
    if path and path[0] == "document":
        return spelled(path)
    for value in origins(node):
        call = value.node
        if call is None or call.type != "call_expression" or (method := accessed(call.children[0])) not in _LOOK_UPS:
            continue
        if (global_path(call.children[0]) or ())[:1] != ("document",):
            continue
        wanted = text(call.argument(0))
        # An element whose selector is not known may be the pack's own, so it is not reported.
        if all(pack.namespaces.excludes(name) for name in (wanted, *names_in(wanted))):
            return spelled((f'document.{method}("{wanted}")', *value.keys))
    return None
