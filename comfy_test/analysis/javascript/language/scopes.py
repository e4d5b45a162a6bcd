"""Links each variable to its declaration, and each declaration to the values that are assigned to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from comfy_test.analysis.javascript.language.literals import accessed, key, targets
from comfy_test.analysis.javascript.language.tree import FUNCTIONS, VARIABLES, Binding, Node, Value

_BLOCKS = FUNCTIONS | {"statement_block", "for_statement", "for_in_statement", "catch_clause", "switch_body", "class"}
_DECLARATIONS = frozenset({"function_declaration", "generator_function_declaration", "class_declaration"})
_NAMED_EXPRESSIONS = frozenset({"function_expression", "generator_function", "class"})

_Scopes = dict[Node, dict[str, Binding]]


def bind(nodes: list[Node]) -> None:
    """Set the `binding` of each variable in a script's nodes, and record the values that are assigned to it."""
    _link_variables(nodes, _declare(nodes))
    for node in nodes:
        _record_values(node)


def parameters(function: Node) -> list[Node]:
    """Return the patterns of a function's parameters, in order."""
    if only := function.get("parameter"):
        return [only]
    listed = function.get("parameters")
    return listed.children if listed else []


def _declare(nodes: list[Node]) -> _Scopes:
    scopes: _Scopes = defaultdict(dict)
    root = nodes[0]
    # Each entry holds a block, the function that a `var` is hoisted to, and the owner of `this`. The innermost entry is
    # last.
    around = [(root, root, root)]
    for node in nodes[1:]:
        while len(around) > 1 and node.start >= around[-1][0].end:
            around.pop()
        block, function, owner = around[-1]
        for scope, pattern in _declared_by(node, block, function):
            for name, _ in targets(pattern):
                scopes[scope].setdefault(name.text, Binding())
        if node.type in FUNCTIONS:
            around.append((node, node, owner if node.type == "arrow_function" else _owner_of_this(node)))
        elif node.type == "class_body":
            around.append((node, function, node))
        elif node.type in _BLOCKS:
            around.append((node, function, owner))
        elif node.type == "member_expression" and node.children[0].type == "this":
            node.binding = _member(owner, accessed(node) or "")
            node.binding.uses.append(node)
    return scopes


def _declared_by(node: Node, block: Node, function: Node) -> Iterator[tuple[Node, Node | None]]:
    kind = node.type
    if kind == "variable_declarator" and node.parent:
        yield function if node.parent.type == "variable_declaration" else block, node.get("name")
    elif kind == "for_in_statement" and node.keyword:
        yield function if node.keyword == "var" else node, node.get("left")
    elif kind == "catch_clause":
        yield node, node.get("parameter")
    elif kind == "import_specifier":
        yield block, node.get("alias") or node.get("name")
    elif kind in ("import_clause", "namespace_import"):
        yield from ((block, child) for child in node.children if child.type == "identifier")
    elif kind in _DECLARATIONS:
        yield block, node.get("name")
    elif kind in _NAMED_EXPRESSIONS:
        yield node, node.get("name")
    if kind in FUNCTIONS:
        yield from ((node, parameter) for parameter in parameters(node))


def _owner_of_this(function: Node) -> Node:
    holder = function.parent
    if holder and holder.type == "pair":
        return holder.parent or function
    return holder if holder and function.type == "method_definition" else function


def _member(owner: Node, name: str) -> Binding:
    if owner.members is None:
        owner.members = {}
    return owner.members.setdefault(name, Binding())


def _link_variables(nodes: list[Node], scopes: _Scopes) -> None:
    # Each name has its own stack, so that a look-up costs the same at any depth.
    visible: dict[str, list[Binding]] = defaultdict(list)
    entered: list[Node] = []
    for node in nodes:
        while entered and node.start >= entered[-1].end:
            for name in scopes[entered.pop()]:
                visible[name].pop()
        if node in scopes:
            entered.append(node)
            for name, binding in scopes[node].items():
                visible[name].append(binding)
        elif node.type in VARIABLES and (bindings := visible.get(node.text)):
            node.binding = bindings[-1]
            node.binding.uses.append(node)


def _record_values(node: Node) -> None:
    kind = node.type
    if kind == "variable_declarator" and (value := node.get("value")):
        _assign(node.get("name"), value)
    elif kind == "assignment_expression" or node.operator in ("??=", "||="):
        _assign(node.get("left"), node.get("right"))
    elif kind in ("augmented_assignment_expression", "for_in_statement", "update_expression", "catch_clause"):
        _assign(node.get("left") or node.get("argument") or node.get("parameter"), None)
    elif kind in _DECLARATIONS:
        _assign(node.get("name"), node)
    elif kind in ("object", "class_body"):
        _record_members(node)
    if kind in FUNCTIONS:
        call = node.parent if node.role == "function" else None
        for index, parameter in enumerate(parameters(node)):
            _assign(parameter, call.argument(index) if call else None)
            if parameter.binding:
                parameter.binding.parameter = (node, index)


def _record_members(owner: Node) -> None:
    for member in owner.children:
        if member.type == "shorthand_property_identifier":
            _give(_member(owner, member.text), member, ())
        elif member.type == "method_definition":
            _give(_member(owner, key(member.get("name"))), member, ())
        elif value := member.get("value"):
            _give(_member(owner, key(member.get("key") or member.get("property"))), value, ())


def _assign(pattern: Node | None, value: Node | None) -> None:
    for target, keys in targets(pattern):
        if target.binding:
            _give(target.binding, value, keys)


def _give(binding: Binding, value: Node | None, keys: tuple[str, ...] | None) -> None:
    if value is None or keys is None:
        binding.values.append(None)
    elif value.type not in ("null", "undefined"):
        binding.values.append(Value(value, keys))
