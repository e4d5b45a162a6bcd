"""Works out which of a pack's code a node or the import may reach.

It errs towards "reached": any mention of a function's name counts, because it may be passed on and called later.
"""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator

from comfy_test.analysis.program.calls import Definition
from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite, FileIndex, Scope, last_name, text_of
from comfy_test.analysis.program.pack import ENTRY, Program, imports_of, members, node_classes

# ComfyUI or torch calls these, so the pack's own code need not name them.
_CALLED_FROM_OUTSIDE = frozenset(
    {"forward", "execute", "INPUT_TYPES", "IS_CHANGED", "VALIDATE_INPUTS", "check_lazy_status", "define_schema"}
    | {"fingerprint_inputs", "validate_inputs", "comfy_entrypoint", "get_node_list", "on_load"}
)
_HTTP_METHODS = frozenset({"get", "post", "put", "patch", "delete", "route"})


def reached_scopes(program: Program) -> set[Scope]:
    """Return the modules and functions that may run when ComfyUI imports the pack or executes one of its nodes."""
    # A name stands for every definition that has it, and a scope leads to the names and modules that it mentions.
    leads_to: dict[Scope | str, list[Scope | str]] = defaultdict(list)
    methods: dict[str, list[tuple[str, Scope]]] = defaultdict(list)
    for file in program.loaded:
        for scope, target in _mentions(program, file):
            leads_to[scope].append(target)
        definitions: list[Definition] = [*file.sites(ast.FunctionDef), *file.sites(ast.AsyncFunctionDef)]
        for site in definitions:
            name, owner = site.node.name, file.parents[site.node]
            if isinstance(owner, ast.ClassDef):
                methods[name].append((owner.name, site.node))
            else:
                leads_to[name].append(site.node)
            if any(isinstance(d, ast.Call) and last_name(d.func) in _HTTP_METHODS for d in site.node.decorator_list):
                leads_to[site.scope].append(site.node)
    imported = program.reach([ENTRY])
    queue: list[Scope | str] = [file.tree for file in program.loaded if file.path == ENTRY or file.path not in imported]
    queue += [*_CALLED_FROM_OUTSIDE, *(name for name in methods if name.startswith("__"))]
    seen: set[Scope | str] = set()
    while queue:
        while queue:
            if (found := queue.pop()) not in seen:
                seen.add(found)
                queue += leads_to[found]
        # A method needs both its own name and that of its class to be mentioned.
        named = (method for name in methods.keys() & seen for method in methods[name])
        queue = [method for owner, method in named if owner in seen and method not in seen]
    return {scope for scope in seen if not isinstance(scope, str)}


def _mentions(program: Program, file: FileIndex) -> Iterator[tuple[Scope | str, Scope | str]]:
    """Yield each scope or class of a file with a name or a module that it leads to."""
    sites: list[CodeSite[ast.Name | ast.Attribute]] = [*file.sites(ast.Name), *file.sites(ast.Attribute)]
    scripts = {site.scope for site in file.sites(ast.If) if site.node.body and is_dormant(_first_in(site))}
    for site in sites:
        if isinstance(site.node.ctx, ast.Load) and not (site.scope in scripts and is_dormant(site)):
            parent = file.parents[site.node]
            user: Scope | str = parent.name if isinstance(parent, ast.ClassDef) else site.scope
            yield user, last_name(site.node)
            if isinstance(site.node, ast.Name):  # It may be imported under another name.
                yield user, file.dotted(site.node).rpartition(".")[2]
    yield from ((site.scope, site.node) for site in file.sites(ast.Lambda))
    for statement in imports_of(file):
        loaded = program.modules.loaded_by(file.path, statement.node)
        yield from ((statement.scope, program.files[path].tree) for path in loaded if path in program.files)
    for node in node_classes(file):
        yield file.tree, node.node.name
        yield file.tree, text_of(members(node.node).get("FUNCTION")) or ""


def _first_in(branch: CodeSite[ast.If]) -> CodeSite[ast.AST]:
    return CodeSite(branch.file, branch.node.body[0])
