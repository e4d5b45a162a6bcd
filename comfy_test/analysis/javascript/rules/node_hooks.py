"""The rule for scripts that hook by name a node which belongs to ComfyUI or to another pack."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node, Value
from comfy_test.analysis.javascript.language.values import UNKNOWN, definition, hook_parameter, origin, text
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

_PARTIAL: dict[str, Callable[[str, str], bool]] = {
    "startsWith": str.startswith,
    "endsWith": str.endswith,
    "includes": str.__contains__,
}
_NODE_HOOKS = ("beforeRegisterNodeDef", "nodeCreated", "loadedGraphNode", "getNodeMenuItems")
_HOOKS_ARGUMENTS = ("node", "nodeType", "nodeData")
_OF_THE_TYPE = frozenset({"constructor", "prototype", "nodeData"})
_CHANGES = ("addWidget", "addDOMWidget", "addCustomWidget", "addInput", "addOutput", "removeInput", "removeOutput")


def browser_nodes(script: Script) -> Iterator[str]:
    """Yield the node types that a script registers in the browser, which the server does not know."""
    yield from (text(call.node.argument(0)) for call in script.calls("registerNodeType"))
    yield from (write.key for write in script.writes if hook_parameter(write.owner) == ("addCustomNodeDefs", 0))


def foreign_hooks(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each test of a hooked node's name that can match none of the pack's nodes, if those are known."""
    if pack.node_ids is None:
        return
    own = pack.node_ids | pack.browser_nodes
    changed = _changed_objects(script)
    for place, subject, other in _comparisons(script):
        name = text(other) if _is_hooked(subject, changed) else ""
        if name and UNKNOWN not in name and name not in own and not _may_be_tag(subject, name):
            yield place, f"Checks for the node id {quoted(name)}, which is not one of the pack's."
    for method, matches in _PARTIAL.items():
        for call in script.calls(method):
            if call.receiver is None or not (_names_node(call.receiver) and _is_hooked(call.receiver, changed)):
                continue
            part = text(call.node.argument(0))
            if UNKNOWN in part or _may_be_tag(call.receiver, part) or any(matches(name, part) for name in own):
                continue
            yield call.node, f"Selects nodes by {quoted(part)}, which matches none of the pack's."


def _comparisons(script: Script) -> Iterator[tuple[Node, Node, Node | None]]:
    """Yield each comparison of a node's name: the place, the name's expression, and what it is compared with."""
    for node in script.nodes("binary_expression"):
        if node.operator in ("==", "===", "!=", "!=="):
            for subject, other in (node.children[:2], node.children[1::-1]):
                if _names_node(subject):
                    yield node, subject, other
    for node in script.nodes("switch_statement"):
        if _names_node(subject := node.children[0]):
            cases = (case for case in node.children[-1].children if case.type == "switch_case")
            yield from ((case, subject, case.child(0)) for case in cases)
    seen: set[Node] = set()
    for call in script.calls("includes", "indexOf", "has"):
        sought = call.node.argument(0)
        if sought and _names_node(sought) and (array := _array(call.receiver)) and array not in seen:
            seen.add(array)
            yield from ((call.node, sought, item) for item in array.children)


def _array(node: Node | None) -> Node | None:
    found = definition(node)
    if found and found.type == "new_expression":
        found = definition(found.argument(0))
    return found if found and found.type == "array" else None


def _names_node(node: Node) -> bool:
    value = origin(node)
    if value is None:
        return False
    holder = value.node.text if value.node and value.node.type == "identifier" else ""
    path = (holder, *value.keys)
    if path[-1] in ("comfyClass", "nodeName") or path[-2:] in (("nodeData", "name"), ("nodeType", "name")):
        return True
    return value.keys == ("name",) and hook_parameter(value.node) == ("beforeRegisterNodeDef", 1)


def _is_hooked(subject: Node, changed: set[object]) -> bool:
    """Return whether a name is that of a node which a hook was given or which the script changes.

    A script may also look at other nodes of the graph, such as the one that feeds its own, and that harms nobody.
    """
    value = origin(subject)
    if value is None or value.keys[-1:] in ((), ("nodeName",)):
        return True
    if value.node is None:
        return value.keys[0] in _HOOKS_ARGUMENTS
    if _identity(value) in changed:
        return True
    hook = hook_parameter(value.node)
    is_given = (hook and hook[0] in _NODE_HOOKS) or value.node.type == "this" or value.node.text in _HOOKS_ARGUMENTS[1:]
    return bool(is_given) and set(value.keys[:-1]) <= _OF_THE_TYPE


def _changed_objects(script: Script) -> set[object]:
    """Return the objects that the script sets a property of, or adds a widget or a slot to."""
    owners = [*(write.owner for write in script.writes), *(call.receiver for call in script.calls(*_CHANGES))]
    return {_identity(value) for value in map(origin, owners) if value and value.node}


def _identity(value: Value) -> object:
    return value.node and (value.node.binding or value.node)


def _may_be_tag(subject: Node, name: str) -> bool:
    """Return whether `name` may be the `nodeName` of a DOM node, such as `INPUT`, `#text` or SVG's `path`."""
    value = origin(subject)
    if value is None or value.keys[-1:] not in ((), ("nodeName",)):
        return False
    return name.isupper() or not name[:1].isupper()
