"""The pack's call graph, which shows what code runs when a node executes."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite, FileIndex, Scope, last_name, text_of
from comfy_test.analysis.program.pack import ENTRY, Program, members, node_classes

Definition = CodeSite[ast.FunctionDef | ast.AsyncFunctionDef]

_CALLED_BY_COMFYUI = ("__init__", "execute", "IS_CHANGED", "VALIDATE_INPUTS", "fingerprint_inputs", "validate_inputs")
_MOST_CANDIDATES = 8
# `x.get()` on an unknown `x` is far more often a built-in type's method than the pack's.
_EVERYDAY_METHODS = frozenset({*dir(dict), *dir(list), *dir(str), *dir(set), "read", "write", "close", "to"})


class CallGraph:
    """The calls between a pack's functions. A call is matched to a definition by name, with no type inference."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._functions: dict[str, list[Definition]] = defaultdict(list)
        self._methods: dict[str, list[Definition]] = defaultdict(list)
        for file in program.loaded:
            definitions: list[Definition] = [*file.sites(ast.FunctionDef), *file.sites(ast.AsyncFunctionDef)]
            for site in definitions:
                owner = file.parents[site.node]
                if not isinstance(owner, ast.ClassDef):
                    self._functions[site.node.name].append(site)
                elif site.node.name == "__init__":
                    self._functions[owner.name].append(site)
                else:
                    self._methods[site.node.name].append(site)

    def callees(self, call: CodeSite[ast.Call]) -> list[Definition]:
        """Return the pack's functions and methods that a call may run."""
        file, target = call.file, call.node.func
        dotted = file.dotted(target)
        if dotted.startswith(".") or self._program.modules.owns(dotted.partition(".")[0]):
            *path, name = dotted.split(".")
            found = self._functions.get(name) or self._methods.get(name, [])
            named = [site for site in found if path and site.file.path.endswith(f"{path[-1]}.py")]
            return (named or found)[:_MOST_CANDIDATES]
        if isinstance(target, ast.Name):
            found = self._functions.get(target.id, [])
            local = [site for site in found if site.file is file]
            return (local if file.binders(target) else [] if file.has_no_star else found)[:_MOST_CANDIDATES]
        if dotted or not isinstance(target, ast.Attribute):
            return []
        found = self._methods.get(target.attr, [])
        if last_name(target.value) in ("self", "cls"):
            owner = next((p for p, _ in call.enclosing(beyond_scope=True) if isinstance(p, ast.ClassDef)), None)
            own = [site for site in found if site.file.parents[site.node] is owner]
            return (own or found)[:_MOST_CANDIDATES]
        return found if len(found) == 1 and target.attr not in _EVERYDAY_METHODS else []

    def callers(self, function: Scope) -> list[CodeSite[ast.Call]]:
        """Return the calls that may run a function."""
        return self._edges[1].get(function, [])

    def runs_in_a_node(self, site: CodeSite[ast.AST]) -> bool:
        """Return whether the code at `site` can run when ComfyUI executes one of the pack's nodes."""
        return site.scope in self._in_a_node and not is_dormant(site)

    @cached_property
    def _edges(self) -> tuple[dict[Scope, set[Scope]], dict[Scope, list[CodeSite[ast.Call]]]]:
        called: dict[Scope, set[Scope]] = defaultdict(set)
        callers: dict[Scope, list[CodeSite[ast.Call]]] = defaultdict(list)
        for call, _ in self._program.calls():
            callees = self.callees(call)
            if callees and not is_dormant(call):
                for callee in callees:
                    called[call.scope].add(callee.node)
                    callers[callee.node].append(call)
        return called, callers

    @cached_property
    def _in_a_node(self) -> set[Scope]:
        roots = (method for file in self._program.loaded for method in self._entry_points(file))
        late = (file.tree for file in self._program.loaded if file.path not in self._loaded_at_once)
        return self._from([*roots, *late])

    @cached_property
    def _loaded_at_once(self) -> set[str]:
        """The paths of all loaded files, except those that are imported only inside functions."""
        program = self._program
        by_name = {file.path for file in program.loaded} - program.reach([ENTRY])
        return program.reach([ENTRY, *by_name], lambda site: not site.in_function)

    def _entry_points(self, file: FileIndex) -> Iterable[Scope]:
        for site in node_classes(file):
            own = members(site.node)
            function = text_of(own.get("FUNCTION")) or ""
            for name in (function, *_CALLED_BY_COMFYUI):
                if isinstance(method := own.get(name), ast.FunctionDef | ast.AsyncFunctionDef):
                    yield method
            if function not in own:  # The node inherits its function.
                yield from (inherited.node for inherited in self._methods.get(function, []))

    def _from(self, roots: Iterable[Scope]) -> set[Scope]:
        queue = list(roots)
        seen = set(queue)
        for scope in queue:
            found = self._edges[0].get(scope, set()) - seen
            seen |= found
            queue += found
        return seen


@lru_cache(maxsize=1)
def calls_of(program: Program) -> CallGraph:
    """Return the call graph of a program, which is built once and shared by all rules."""
    return CallGraph(program)
