"""Works out the value of an expression, through variables, properties and imports.

Each look-up takes a bounded number of steps, so cycles end and the time for a script is proportional to its size.
"""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import COMPUTED, accessed, characters, key
from comfy_test.analysis.javascript.language.tree import ACCESSES, FUNCTIONS, VARIABLES, Binding, Node, Value

UNKNOWN = "\ufffc"
"""The placeholder, in a string, for a part that is known only at run time."""

_STEPS = 48
_STEPS_WITHOUT_TEXT = 2000
_WINDOW = frozenset({"window", "globalThis", "self"})
# For each hook of an extension, this gives the position of the parameter that is the shared `app`.
_APP_PARAMETER = {
    "init": 0,
    "setup": 0,
    "registerCustomNodes": 0,
    "getCustomWidgets": 0,
    "addCustomNodeDefs": 1,
    "nodeCreated": 1,
    "loadedGraphNode": 1,
    "beforeRegisterNodeDef": 2,
}


def origins(node: Node | None, *, reassigned: bool = False) -> Iterator[Value]:
    """Yield each place that a value may come from, with one for each branch of `?:`, `||` and `??`.

    A variable that is assigned more than once is followed only with `reassigned`, because the order of the assignments
    is not known.
    """
    stack = [Value(node)] if node else []
    for _ in range(_STEPS):
        if not stack:
            return
        value = stack.pop()
        if earlier := _step_back(value, reassigned):
            stack.extend(reversed(earlier))
        else:
            yield value


def origin(node: Node | None) -> Value | None:
    """Return the place that a value comes from, or None unless there is exactly one."""
    found = list(origins(node))
    return found[0] if len(found) == 1 else None


def definition(node: Node | None) -> Node | None:
    """Return the literal, function or call that `node` refers to, or None if that is not known."""
    found = origin(node)
    return found.node if found and not found.keys else None


def global_path(node: Node | None) -> tuple[str, ...] | None:
    """Return the properties that lead from `window` to a value: `()` for `window`, and None for a local value."""
    # The shortest path is taken, so that `isNode ? global : window` counts as `window`.
    return min((_from_window(value.keys) for value in origins(node) if value.node is None), key=len, default=None)


def _from_window(keys: tuple[str, ...]) -> tuple[str, ...]:
    while keys and keys[0] in _WINDOW:
        keys = keys[1:]
    # `comfyAPI.<module>.<export>` is the same object as the export of `/scripts/<module>.js`.
    return keys[2:] if len(keys) > 2 and keys[0] == "comfyAPI" else keys


def spelled(path: tuple[str, ...]) -> str:
    """Format a path of properties for a message, such as `app.graph.links[…]`."""
    return ".".join(path).replace(f".{COMPUTED}", COMPUTED)


def member(node: Node | None, name: str) -> Node | None:
    """Return the value that an object literal gives to a property, or None if that is not known."""
    literal = definition(node)
    binding = literal.members.get(name) if literal and literal.type == "object" and literal.members else None
    first = binding.values[0] if binding and binding.values else None
    return first.node if first and not first.keys else None


def hook_parameter(node: Node | None) -> tuple[str, int] | None:
    """If `node` is a parameter of a method or of a property's function, return that name and its position."""
    if node is None or node.binding is None or node.binding.parameter is None:
        return None
    function, index = node.binding.parameter
    holder = function.parent if function.role == "value" and function.parent else function
    return key(holder.get("key") or holder.get("name")), index


def text(node: Node | None, *, limit: int = 300) -> str:
    """Return the string value of `node`, with UNKNOWN for each part that is not in the source or is past `limit`."""
    parts: list[str] = []
    stack = [node]
    steps = min(limit, _STEPS_WITHOUT_TEXT)
    while stack and limit > 0 and steps > 0:
        piece = stack.pop()
        steps -= 1
        if piece and piece.type in ("string_fragment", "escape_sequence"):
            parts.append(characters(piece) if piece.end - piece.start <= 4 * limit else UNKNOWN)
            limit -= len(parts[-1])
            steps += 4 * len(parts[-1])
            continue
        found = definition(piece)
        joined = found and (found.type in ("string", "template_string", "template_substitution") or _is_sum(found))
        if found and joined and len(found.children) <= limit:
            stack.extend(reversed(found.children))
        else:
            parts.append(UNKNOWN)
    return "".join(parts) + (UNKNOWN if stack else "")


def _is_sum(node: Node) -> bool:
    return node.type == "binary_expression" and node.operator == "+"


def _step_back(value: Value, reassigned: bool) -> list[Value]:
    node, keys = value.node, value.keys
    if node is None:
        return []
    if node.binding:
        if _is_app_parameter(node):
            return [Value(None, ("app", *keys))]
        if assigned := _assigned(node.binding, keys, reassigned):
            return assigned
    elif node.type in VARIABLES:
        return [Value(None, (node.text, *keys))]
    if node.type in ACCESSES:
        return [Value(node.children[0], (accessed(node) or COMPUTED, *keys))]
    if node.type == "object" and keys and keys[0] != COMPUTED and node.members and keys[0] in node.members:
        return _assigned(node.members[keys[0]], keys[1:], reassigned)
    if node.type == "ternary_expression" or node.operator in ("||", "??"):
        return [Value(branch, keys) for branch in node.children[-2:]]
    if node.type in ("assignment_expression", "sequence_expression", "await_expression") or node.operator == "&&":
        return [Value(last, keys) for last in node.children[-1:]]
    return []


def _assigned(binding: Binding, keys: tuple[str, ...], reassigned: bool) -> list[Value]:
    values = binding.values[:_STEPS] if reassigned or len(binding.values) == 1 else []
    return [Value(value.node, value.keys + keys) for value in values if value]


def _is_app_parameter(node: Node) -> bool:
    hook = hook_parameter(node)
    if hook is None or _APP_PARAMETER.get(hook[0]) != hook[1] or not (node.binding and node.binding.parameter):
        return False
    # `setup` and `init` are common names, so the function has to stand in what is given to `registerExtension`.
    above = node.binding.parameter[0].parent
    while above and above.type in ("pair", "object", "arguments"):
        if above.type == "arguments":
            return above.parent is not None and accessed(above.parent.get("function")) == "registerExtension"
        above = above.parent if above.type == "pair" or (above.parent and above.parent.type == "arguments") else None
    return False


def function_of(node: Node | None) -> Node | None:
    """Return the function that `node` refers to, also through `.bind(...)`, or None if that is not known."""
    for _ in range(2):
        found = [value.node for value in origins(node, reassigned=True) if value.node and not value.keys]
        if function := next((one for one in found if one.type in FUNCTIONS), None):
            return function
        callees = (one.get("function") for one in found if one.type == "call_expression")
        node = next((callee.get("object") for callee in callees if callee and accessed(callee) == "bind"), None)
    return None
