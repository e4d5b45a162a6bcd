"""Indexes a Python file in one walk, so that rules can look up syntax nodes by type and names by scope."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = Function | ast.Module
NodeT = TypeVar("NodeT", bound=ast.AST, covariant=True)
Kind = TypeVar("Kind", bound=ast.AST)

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MOST_RENAMES = 4


class FileIndex:
    """The syntax tree of one Python file, with each node's parent and scope and each name's bindings."""

    def __init__(self, path: str, tree: ast.Module) -> None:
        self.path = path
        self.tree = tree
        self.parents: dict[ast.AST, ast.AST] = {}
        self.scopes: dict[ast.AST, Scope] = {}
        self.bindings: dict[tuple[Scope, str], list[ast.AST]] = defaultdict(list)
        self._by_type: dict[type, list[ast.AST]] = defaultdict(list)
        self._calls: list[tuple[CodeSite[ast.Call], str]] | None = None
        self._walk()
        self.has_no_star = (tree, "*") not in self.bindings

    def sites(self, kind: type[Kind]) -> list[CodeSite[Kind]]:
        """Return all syntax nodes of one type in this file."""
        return [CodeSite(self, cast(Kind, node)) for node in self._by_type.get(kind, ())]

    def calls(self) -> list[tuple[CodeSite[ast.Call], str]]:
        """Return each call in this file, with the `dotted` name of what it calls."""
        if self._calls is None:
            self._calls = [(call, self.dotted(call.node.func)) for call in self.sites(ast.Call)]
        return self._calls

    def binders(self, name: ast.Name) -> list[ast.AST]:
        """Return the targets, parameters, imports and definitions that bind `name` in its nearest scope."""
        scope: Scope | None = self.scopes[name]
        while scope is not None:
            if found := self.bindings.get((scope, name.id)):
                return found
            scope = self.scopes.get(scope)
        return []

    def assigned(self, name: ast.Name) -> list[ast.expr]:
        """Return the expressions that are assigned to the variable `name` itself."""
        return [value for binder in self.binders(name)[:20] if (value := self.value_of(binder))]

    def value_of(self, target: ast.AST) -> ast.expr | None:
        """Return the expression that an assignment or a `with` gives to `target`, or None for other bindings."""
        parent = self.parents[target]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr):
            return parent.value
        return parent.context_expr if isinstance(parent, ast.withitem) else None

    def dotted(self, node: ast.AST) -> str:
        """Return the full name of an import or a built-in, such as `torch.nn.Linear` for `n.Linear`.

        Return an empty string for anything else.
        """
        attributes: list[str] = []
        for _ in range(_MOST_RENAMES):
            while isinstance(node, ast.Attribute):
                attributes.append(node.attr)
                node = node.value
            if not isinstance(node, ast.Name):
                break
            binders = self.binders(node)
            alias = next((binder for binder in binders[:20] if isinstance(binder, ast.alias)), None)
            if alias or not binders:
                return ".".join([self._imported(alias) if alias else node.id, *reversed(attributes)])
            parent = self.parents[binders[0]]
            if len(binders) > 1 or not isinstance(parent, ast.Assign):
                break
            node = parent.value
        return ""

    def _imported(self, alias: ast.alias) -> str:
        statement = self.parents[alias]
        if isinstance(statement, ast.ImportFrom):
            return "." * statement.level + ".".join(filter(None, [statement.module, alias.name]))
        return alias.name if alias.asname else alias.name.partition(".")[0]

    def _walk(self) -> None:
        # This uses a stack and not recursion, because a long chain of `+` is a tree that is thousands of levels deep.
        stack: list[tuple[ast.AST, Scope, bool]] = [(self.tree, self.tree, False)]
        while stack:
            node, scope, in_class = stack.pop()
            self._by_type[type(node)].append(node)
            name = _name_bound_by(node)
            if isinstance(node, ast.arg):
                self.bindings[cast(Scope, self.parents[self.parents[node]]), node.arg].append(node)
            elif name and not in_class:  # Methods don't see the names of their class's body.
                self.bindings[scope, name].append(node)
            for field in reversed(node._fields):
                value = getattr(node, field, None)
                if field == "ctx" or not isinstance(value, (ast.AST, list)):
                    continue
                inner, inner_in_class = scope, in_class
                if field == "body" and isinstance(node, _FUNCTIONS):  # Defaults and decorators run in the outer scope.
                    inner, inner_in_class = node, False
                elif field == "body" and isinstance(node, ast.ClassDef):
                    inner_in_class = True
                for child in reversed(value) if isinstance(value, list) else (value,):
                    if isinstance(child, ast.AST):
                        self.parents[child] = node
                        self.scopes[child] = inner
                        stack.append((child, inner, inner_in_class))


@dataclass(frozen=True)
class CodeSite(Generic[NodeT]):
    """A syntax node together with the file that it is in."""

    file: FileIndex
    node: NodeT

    @property
    def line(self) -> int:
        """The number of the line on which the node starts."""
        return getattr(self.node, "lineno", 1)

    @property
    def scope(self) -> Scope:
        """The function or module in which the node is evaluated."""
        return self.file.scopes[self.node]

    @property
    def in_function(self) -> bool:
        """Whether the node is inside a function, so that importing the file does not run it."""
        return self.scope is not self.file.tree

    def enclosing(self, *, beyond_scope: bool = False) -> Iterator[tuple[ast.AST, ast.AST]]:
        """Yield each enclosing node with its child that leads to this one, from the innermost outwards."""
        child: ast.AST = self.node
        last = self.file.tree if beyond_scope else self.scope
        while child is not last:
            parent = self.file.parents[child]
            yield parent, child
            child = parent


def last_name(node: ast.AST | None) -> str:
    """Return `c` for both `a.b.c` and `c`, and an empty string for any other expression."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def text_of(node: ast.AST | None) -> str | None:
    """Return the value of a string literal, or None for any other node."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def argument(call: ast.Call, position: int | None, keyword: str) -> ast.expr | None:
    """Return the argument that a call passes at `position` or as `keyword`, or None if it passes neither."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((given.value for given in call.keywords if given.arg == keyword), None)


def _name_bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if isinstance(node.ctx, ast.Store) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    return node.name if isinstance(node, _DEFINITIONS) else None
