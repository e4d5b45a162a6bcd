"""Parses a script into a syntax tree of plain Python objects.

tree-sitter finds a node's parent by walking down from the root, which makes a walk upwards quadratic in a deep script.
So its tree is copied once into plain nodes, without recursion.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import tree_sitter
import tree_sitter_javascript

_LANGUAGE = tree_sitter.Language(tree_sitter_javascript.language())
# The grammar takes a line that starts with `in_slot` for the `in` operator. It is shown `In_slot` instead; the
# offsets are the same, and every node reads its text from the real source.
_LOOKS_LIKE_IN = re.compile(rb"\bi(?=n(?:stanceof)?[_$0-9])")
_REST_OF_LINE = re.compile(rb"[ \t]*(?:\n|//)")

FUNCTIONS = frozenset(
    {
        "arrow_function",
        "function_declaration",
        "function_expression",
        "generator_function",
        "generator_function_declaration",
        "method_definition",
    }
)
ACCESSES = frozenset({"member_expression", "subscript_expression"})
VARIABLES = frozenset({"identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern"})


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """One node of a script's syntax tree."""

    type: str
    role: str | None
    """The name of the parent's field that holds this node, such as `left` or `arguments`."""
    parent: Node | None
    source: bytes
    start: int
    end: int
    children: list[Node] = field(default_factory=list)
    operator: str = ""
    keyword: str = ""
    """The `var`, `let` or `const` with which a loop declares its variable."""
    binding: Binding | None = None
    """The declaration that a variable or `this.name` refers to. It is None for a global."""
    members: dict[str, Binding] | None = None
    """The properties of an object literal, or of the `this` of a class body or function."""

    @property
    def text(self) -> str:
        """The source code of this node."""
        return self.source[self.start : self.end].decode(errors="replace")

    def get(self, role: str) -> Node | None:
        """Return the first child that has this role, or None."""
        return next((child for child in self.children if child.role == role), None)

    def child(self, index: int) -> Node | None:
        """Return the child at this position, or None if there are fewer children."""
        return self.children[index] if index < len(self.children) else None

    def argument(self, index: int) -> Node | None:
        """Return a call's argument at this position, or None if there is no such argument."""
        arguments = self.get("arguments")
        return arguments.child(index) if arguments and arguments.type == "arguments" else None


@dataclass(frozen=True)
class Value:
    """The value that results from reading each of `keys` in turn from `node`, or from `window` if `node` is None."""

    node: Node | None
    keys: tuple[str, ...] = ()


@dataclass(eq=False, slots=True, repr=False)
class Binding:
    """A declared variable or property, with its values and its uses."""

    values: list[Value | None] = field(default_factory=list)
    """Every assigned value except `null` and `undefined`. None stands for a value that is not in the source."""
    uses: list[Node] = field(default_factory=list)
    parameter: tuple[Node, int] | None = None
    """If the variable is a parameter, its function and its position."""


@dataclass(frozen=True)
class Tree:
    """The syntax nodes of one script, and the places of its syntax errors."""

    nodes: list[Node]
    """The nodes in source order, with parents first. Comments, punctuation and parentheses are left out."""
    broken: list[tuple[int, int]]
    """The byte ranges of top-level statements that hold a syntax error."""
    first_error: int | None


def parse(source: bytes) -> Tree:
    """Parse JavaScript source. A syntax error does not raise, but is recorded in the tree."""
    root = tree_sitter.Parser(_LANGUAGE).parse(_LOOKS_LIKE_IN.sub(b"I", source)).root_node
    statements = [root] if root.is_error else root.children
    broken = [one for one in statements if one.has_error and not _ends_with_its_line(one, source)]
    return Tree(_copy(root, source), [one.byte_range for one in broken], _first_error(broken[0]) if broken else None)


def _ends_with_its_line(statement: tree_sitter.Node, source: bytes) -> bool:
    """Return whether an import or export lacks only a semicolon at the end of its line.

    The grammar wants one there when the next line starts with a bracket, but JavaScript does not.
    """
    if statement.type not in ("import_statement", "export_statement"):
        return False
    faults = [child.type for child in statement.children if child.has_error]
    return faults in ([], [";"]) and _REST_OF_LINE.match(source, statement.end_byte) is not None


def _first_error(node: tree_sitter.Node) -> int:
    while faulty := next((child for child in node.children if child.has_error), None):
        node = faulty
    return node.start_byte


def _copy(root: tree_sitter.Node, source: bytes) -> list[Node]:
    nodes = [Node("program", None, None, source, 0, len(source))]
    # Each level of the cursor has an entry: the parent, and the role that dropped parentheses pass to their content.
    above: list[tuple[Node, str | None]] = [(nodes[0], None)]
    cursor = root.walk()
    more = cursor.goto_first_child()
    while more and (original := cursor.node):
        parent, handed_on = above[-1]
        kind, role = original.type, cursor.field_name
        if not original.is_named:
            if role == "operator":
                parent.operator = kind
            elif role == "kind":
                parent.keyword = kind
        elif kind != "comment":
            if kind == "parenthesized_expression":
                level = (parent, handed_on or role)
            else:
                node = Node(kind, handed_on or role, parent, source, original.start_byte, original.end_byte)
                nodes.append(node)
                parent.children.append(node)
                level = (node, None)
            if cursor.goto_first_child():
                above.append(level)
                continue
        while more and not cursor.goto_next_sibling():
            above.pop()
            more = bool(above) and cursor.goto_parent()
    return nodes
