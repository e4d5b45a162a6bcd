"""Finds code that reads text in the machine's default encoding, which on Windows is rarely UTF-8."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from comfy_test.analysis.program.calls import calls_of
from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite, argument, last_name, text_of
from comfy_test.analysis.program.pack import Program
from comfy_test.analysis.rule import Hit, hit

_MOST_NODES = 300
_MOST_BYTES = 16 << 20


def default_encoding(program: Program) -> Iterator[Hit]:
    """Yield each call that reads text with no encoding, marked `sure` if it reads a non-ASCII file of the pack."""
    for call, name in program.calls():
        path = _path_read_as_text(call.node, name)
        if path is None or is_dormant(call):
            continue
        shipped = _shipped_files(program, CodeSite(call.file, path))
        if at_risk := next((file for file in shipped if not _is_ascii(program.source.root / file)), None):
            yield hit(call, f"reads {at_risk}, which is not ASCII, without naming an encoding")
        else:
            yield hit(call, "reads text without naming an encoding", sure=False)


def _path_read_as_text(call: ast.Call, name: str) -> ast.expr | None:
    if any(given.arg is None for given in call.keywords) or any(isinstance(given, ast.Starred) for given in call.args):
        return None
    if name in ("open", "io.open"):
        path, mode, encoding = argument(call, 0, "file"), argument(call, 1, "mode"), argument(call, 3, "encoding")
    elif isinstance(call.func, ast.Attribute) and call.func.attr == "read_text":
        path, mode, encoding = call.func.value, None, argument(call, 0, "encoding")
    elif isinstance(call.func, ast.Attribute) and call.func.attr == "open" and not name:
        path, mode, encoding = call.func.value, argument(call, 0, "mode"), argument(call, 2, "encoding")
    else:
        return None
    is_unnamed = encoding is None or (isinstance(encoding, ast.Constant) and encoding.value is None)
    return path if is_unnamed and (mode is None or text_of(mode) in ("r", "rt", "r+")) else None


def _shipped_files(program: Program, path: CodeSite[ast.AST]) -> Iterator[str]:
    """Yield the pack's files that `path` can name, if it is built from `__file__` and string literals."""
    sites = _parts_of(program, path)
    anchors = [PurePosixPath(site.file.path).parent for site in sites if last_name(site.node) == "__file__"]
    if not anchors:
        return
    words = {word for site in sites for word in (text_of(site.node) or "").replace("\\", "/").split("/")}
    patterns = [word for word in words if "*" in word and word != "**"]  # `**` stands for folders.
    lists_a_folder = any(last_name(site.node) in ("listdir", "iterdir", "scandir") for site in sites)
    for file in program.source.files:
        *folders, name = file.split("/")
        is_named = name in words or any(fnmatchcase(name, pattern) for pattern in patterns)
        is_listed = lists_a_folder and bool(folders) and folders[-1] in words and name.endswith((".json", ".txt"))
        if (is_named or is_listed) and any(words.issuperset(set(folders) - set(start.parts)) for start in anchors):
            yield file


def _parts_of(program: Program, start: CodeSite[ast.AST]) -> list[CodeSite[ast.AST]]:
    """Return the expressions that a value is built from, through variables, parameters and the pack's functions."""
    queue = [start]
    seen = {start}
    for site in queue:
        for found in _sources(program, site):
            if len(queue) == _MOST_NODES:
                return queue
            if found not in seen:
                seen.add(found)
                queue.append(found)
    return queue


def _sources(program: Program, site: CodeSite[ast.AST]) -> Iterator[CodeSite[ast.AST]]:
    file, node = site.file, site.node
    yield from (CodeSite(file, child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr))
    if isinstance(node, ast.Name):
        for binder in file.binders(node)[:20]:
            yield from _bound_to(program, CodeSite(file, binder))
    elif isinstance(node, ast.Call):
        for callee in calls_of(program).callees(CodeSite(file, node)):
            returns = (last.value for last in callee.node.body if isinstance(last, ast.Return))
            yield from (CodeSite(callee.file, value) for value in returns if value)


def _bound_to(program: Program, binder: CodeSite[ast.AST]) -> Iterator[CodeSite[ast.AST]]:
    file, node = binder.file, binder.node
    parent = file.parents[node]
    if value := parent.iter if isinstance(parent, ast.For | ast.comprehension) else file.value_of(node):
        yield CodeSite(file, value)
    elif isinstance(node, ast.alias) and isinstance(parent, ast.ImportFrom):
        module = program.modules.locate(file.path, parent.level, parent.module)
        other = None if module is None else program.files.get(program.modules.file_of(module) or "")
        if other:
            yield from (CodeSite(other, target) for target in other.bindings.get((other.tree, node.name), []))
    elif isinstance(node, ast.arg) and isinstance(parent, ast.arguments):
        function = file.parents[parent]
        names = [given.arg for given in parent.args if given.arg not in ("self", "cls")]
        for call in calls_of(program).callers(function) if isinstance(function, ast.FunctionDef) else []:
            if given := argument(call.node, names.index(node.arg) if node.arg in names else None, node.arg):
                yield CodeSite(call.file, given)


def _is_ascii(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(_MOST_BYTES).isascii()
