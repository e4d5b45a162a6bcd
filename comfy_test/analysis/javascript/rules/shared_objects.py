"""Rules for writes to the objects that every pack on the page shares."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import COMPUTED, targets
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node
from comfy_test.analysis.javascript.language.values import global_path, spelled
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

# three.js marks its presence on `window`, and assigning `location` navigates.
_ALLOWED_GLOBALS = frozenset({"__THREE__", "location"})
_FRONTEND = frozenset({"LiteGraph", "ContextMenu", "app", "api", "ComfyApp", "ComfyWidgets", "comfyAPI"})
_BUILT_IN = frozenset(
    {
        *("Array", "Boolean", "Date", "Error", "Function", "JSON", "Map", "Math", "Number", "Object", "Promise"),
        *("Reflect", "RegExp", "Set", "String", "Symbol", "WeakMap", "WeakSet", "console"),
        *("Document", "Element", "Event", "EventTarget", "HTMLElement", "Node", "URL", "WebSocket", "XMLHttpRequest"),
    }
)
_GLOBAL_FUNCTIONS = frozenset({"fetch", "alert", "confirm", "setTimeout", "setInterval", "requestAnimationFrame"})


def global_writes(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each write to a global variable."""
    for node, path in _written(script):
        if len(path) == 1 and path[0] not in _ALLOWED_GLOBALS:
            yield node, f"Writes to {quoted(spelled(('window', *path)))}, a global that every pack shares."
    # In a module, assigning to an undeclared name throws, unless the page already has a global of that name.
    for node in script.nodes("assignment_expression"):
        for target, _ in targets(node.get("left")):
            name = target.text if target.type == "identifier" and target.binding is None else ""
            if name in _FRONTEND or name in _BUILT_IN or name in _GLOBAL_FUNCTIONS:
                yield target, f"Writes to `window.{name}`, a global that every pack shares."


def document_writes(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each change to `document.cookie` or `document.adoptedStyleSheets`."""
    changed = [(node, path[:2]) for node, path in _written(script)]
    changed += [(call.node, global_path(call.receiver) or ()) for call in script.calls("push", "unshift", "splice")]
    for node, path in changed:
        if path in (("document", "cookie"), ("document", "adoptedStyleSheets")):
            yield node, f"Writes to `{spelled(path)}`, which every pack shares."


def monkeypatches(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each write to a property of one of the frontend's objects or of a built-in object."""
    for node, path in _written(script):
        if len(path) > 1 and _is_shared(path) and not _is_graph_content(path) and not _is_own_type(path, pack):
            yield node, f"Writes to {quoted(spelled(path))}, which every pack shares."


def _written(script: Script) -> Iterator[tuple[Node, tuple[str, ...]]]:
    for write in script.writes:
        if (owner := global_path(write.owner)) is not None:
            yield write.node, (*owner, write.key)


def _is_shared(path: tuple[str, ...]) -> bool:
    root = path[0]
    if root in _FRONTEND or root in _BUILT_IN or root.startswith("LGraph"):
        return True
    return path[1] == "prototype" and root.startswith(("HTML", "SVG", "CSS", "Canvas", "WebGL", "Storage", "Window"))


def _is_graph_content(path: tuple[str, ...]) -> bool:
    """Return whether a write edits one item of the user's workflow, as `app.graph.links[id].color` does."""
    return path[0] == "app" and path[1] in ("graph", "rootGraph", "canvas") and COMPUTED in path[2:-1]


def _is_own_type(path: tuple[str, ...], pack: Pack) -> bool:
    if path[:2] != ("LiteGraph", "registered_node_types") or len(path) < 4:
        return False
    return path[2] in pack.browser_nodes or path[2] in (pack.node_ids or ())
