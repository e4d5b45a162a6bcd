"""Finds where code names CUDA, and whether it checks for a GPU first."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.guards import is_caught, is_dormant
from comfy_test.analysis.program.index import CodeSite, FileIndex, Scope, argument, last_name, text_of
from comfy_test.analysis.program.pack import Program

_CUDA = re.compile(r"cuda(:\d*)?")
_ABOUT_DEVICES = re.compile(r"cuda|gpu|nvidia|rocm|(?<![a-z])(cpu|mps|device)", re.IGNORECASE)
_LEAVES = (ast.Return, ast.Raise, ast.Continue, ast.Break)
_MOST_NODES = 200


def names_cuda(file: FileIndex, node: ast.expr | None) -> bool:
    """Return whether an expression is "cuda", "cuda:N" or a `torch.device` of either."""
    if isinstance(node, ast.Call) and file.dotted(node.func) == "torch.device":
        node = argument(node, 0, "type")
    if isinstance(node, ast.JoinedStr) and node.values:
        return text_of(node.values[0]) == "cuda:"
    return bool(_CUDA.fullmatch(text_of(node) or ""))


def moves_to_cuda(program: Program) -> Iterator[tuple[CodeSite[ast.Call], str]]:
    """Yield each `.cuda()` and `.to("cuda")` that no check protects, with its spelling for a message."""
    for call, _ in program.calls():
        method = call.node.func.attr if isinstance(call.node.func, ast.Attribute) else ""
        moves = method == "cuda" or (method == "to" and _is_always_cuda(call.file, argument(call.node, 0, "device")))
        if moves and not is_protected(program, call):
            yield call, "`.cuda()`" if method == "cuda" else '`.to("cuda")`'


def is_protected(program: Program, site: CodeSite[ast.AST]) -> bool:
    """Return whether a check or a handler protects the code on a machine with no GPU, here or in every caller."""
    if _is_protected_in_place(site):
        return True
    callers = calls_of(program).callers(site.scope)
    return bool(callers) and all(map(_is_protected_in_place, callers))


def has_device_check(file: FileIndex, scope: Scope) -> bool:
    """Return whether a function or module has a condition or an assertion about devices."""
    return scope in _checks(file)


def _is_always_cuda(file: FileIndex, node: ast.expr | None) -> bool:
    if not isinstance(node, ast.Name):
        return names_cuda(file, node)
    binders = file.binders(node)
    return len(binders) == 1 and names_cuda(file, file.value_of(binders[0]))


def _is_protected_in_place(site: CodeSite[ast.AST]) -> bool:
    if is_dormant(site) or is_caught(site, ("RuntimeError", "AssertionError")):
        return True
    for parent, child in site.enclosing(beyond_scope=True):
        if isinstance(parent, ast.If | ast.IfExp | ast.While):
            tests = [] if child is parent.test else [parent.test]
        elif isinstance(parent, ast.BoolOp):
            tests = [value for value in parent.values if value is not child]
        else:
            tests = []
        if any(_asks_about_devices(site.file, test) for test in tests):
            return True
    return _checks(site.file).get(site.scope, site.line) < site.line


@lru_cache(maxsize=8)
def _checks(file: FileIndex) -> dict[Scope, float]:
    """Return, for each scope with a device check, the first line at which such a check can leave the scope."""
    first: dict[Scope, float] = {}
    sites: list[CodeSite[ast.If | ast.IfExp | ast.Assert]]
    sites = [*file.sites(ast.If), *file.sites(ast.IfExp), *file.sites(ast.Assert)]
    for site in sites:
        node = site.node
        if _asks_about_devices(file, node.test):
            branches = [node.body, node.orelse] if isinstance(node, ast.If) else []
            leaves = isinstance(node, ast.Assert) or any(b and isinstance(b[-1], _LEAVES) for b in branches)
            line = site.line if leaves else float("inf")
            first[site.scope] = min(line, first.get(site.scope, line))
    return first


def _asks_about_devices(file: FileIndex, test: ast.expr) -> bool:
    nodes = list(islice(ast.walk(test), _MOST_NODES))
    # A flag such as `ok = torch.cuda.is_available()` stands for its value.
    values = [value for node in nodes if isinstance(node, ast.Name) for value in file.assigned(node)]
    flags = [value.func if isinstance(value, ast.Call) else value for value in values]
    return any(_ABOUT_DEVICES.search(last_name(node) or text_of(node) or "") for node in nodes) or any(
        file.dotted(node).startswith("torch.cuda.") or text_of(node) == "cuda"
        for flag in flags
        if isinstance(flag, ast.Attribute | ast.Compare | ast.BoolOp)
        for node in islice(ast.walk(flag), _MOST_NODES)
    )
