"""One script of a pack, with the calls, writes and imports that the rules ask about."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from comfy_test.analysis.javascript.language.literals import COMPUTED, accessed, targets
from comfy_test.analysis.javascript.language.scopes import bind
from comfy_test.analysis.javascript.language.tree import ACCESSES, Node, Tree, parse
from comfy_test.analysis.javascript.language.values import UNKNOWN, definition, global_path, text

_CROWDED_LINE = 200
"""The number of syntax nodes above which a line counts as minified.

A full line written by hand has about 40, and an embedded image is only one.
"""


@dataclass(frozen=True)
class Call:
    """A call in a script, with the expression that is called and, for a method, the object that it is called on."""

    node: Node
    callee: Node
    receiver: Node | None


@dataclass(frozen=True)
class Write:
    """A write to a property, such as `owner[key] = value`, `delete owner.key` or `Object.assign(owner, ...)`."""

    node: Node
    owner: Node
    key: str
    value: Node | None = None


class Script:
    """A JavaScript file of the pack. It is parsed when its tree is first needed."""

    def __init__(self, path: str, content: str) -> None:
        self.path = path
        self.source = content.encode()

    @cached_property
    def tree(self) -> Tree:
        """The script's syntax tree, with each variable linked to its declaration."""
        tree = parse(self.source)
        bind(tree.nodes)
        return tree

    def line(self, offset: int) -> int:
        """Return the number, from 1, of the line that holds a byte offset."""
        return bisect_left(self._line_ends, offset) + 1

    @cached_property
    def minified(self) -> bool:
        """Whether most of the script's code is on lines that are too dense to be written by hand."""
        per_line = Counter(self.line(node.start) for node in self.tree.nodes)
        return 2 * sum(count for count in per_line.values() if count > _CROWDED_LINE) > len(self.tree.nodes)

    def nodes(self, *types: str) -> Iterator[Node]:
        """Yield the syntax nodes of these types, except those in statements that did not parse."""
        for kind in types:
            yield from self._by_type.get(kind, ())

    def calls(self, *names: str) -> Iterator[Call]:
        """Yield each `name(...)`, `receiver.name(...)` and `new name(...)` for the given names."""
        for name in names:
            yield from self._calls.get(name, ())

    @cached_property
    def writes(self) -> list[Write]:
        """All writes to properties, by assignment or through the functions of `Object` and `Reflect`."""
        return [*self._assignments(), *self._reflective_writes()]

    @cached_property
    def imports(self) -> list[tuple[Node, str]]:
        """Each static import, re-export and `import(...)`, with its specifier."""
        named = [node.get("source") for node in self.nodes("import_statement", "export_statement")]
        named += [call.node.argument(0) for call in self.calls("import") if call.callee.type == "import"]
        return [(node, text(node, limit=2000)) for node in sorted(filter(None, named), key=lambda node: node.start)]

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(b"\n", self.source)]

    @cached_property
    def _by_type(self) -> dict[str, list[Node]]:
        broken = self.tree.broken
        starts = [start for start, _ in broken]
        found = defaultdict(list)
        for node in self.tree.nodes:
            before = bisect_right(starts, node.start)
            if not before or node.start >= broken[before - 1][1]:
                found[node.type].append(node)
        return found

    @cached_property
    def _calls(self) -> dict[str, list[Call]]:
        found = defaultdict(list)
        for node in self.nodes("call_expression", "new_expression"):
            callee = node.children[0]
            if name := accessed(callee):
                found[name].append(Call(node, callee, callee.get("object")))
            elif callee.type in ("identifier", "import"):
                found[callee.text].append(Call(node, callee, None))
        return found

    def _assignments(self) -> Iterator[Write]:
        changes = [
            *self.nodes("assignment_expression", "augmented_assignment_expression", "update_expression"),
            *(node for node in self.nodes("unary_expression") if node.operator == "delete"),
        ]
        for node in changes:
            for target, keys in targets(node.child(0)):
                if target.type in ACCESSES:
                    value = node.get("right") if keys == () else None
                    yield Write(target, target.children[0], accessed(target) or COMPUTED, value)

    def _reflective_writes(self) -> Iterator[Write]:
        for call in self.calls("assign", "defineProperties", "defineProperty", "deleteProperty", "set"):
            owner, second = call.node.argument(0), call.node.argument(1)
            if not (owner and second) or global_path(call.receiver) not in (("Object",), ("Reflect",)):
                continue
            if accessed(call.callee) not in ("assign", "defineProperties"):
                name = text(second)
                yield Write(call.node, owner, COMPUTED if UNKNOWN in name else name)
            elif definition(second) is second and second.members:
                for name, binding in second.members.items():
                    for value in filter(None, binding.values[:1]):
                        yield Write(call.node, owner, name, value.node)
            else:
                yield Write(call.node, owner, COMPUTED)
