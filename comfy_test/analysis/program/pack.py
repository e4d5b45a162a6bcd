"""The pack's Python files, indexed once for all rules."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache

from comfy_test.analysis.program.guards import is_dormant
from comfy_test.analysis.program.index import CodeSite, FileIndex, Kind, last_name, text_of
from comfy_test.analysis.program.modules import Modules
from comfy_test.analysis.source import PackSource

ImportSite = CodeSite[ast.Import | ast.ImportFrom]

ENTRY = "__init__.py"
MAPPINGS = "NODE_CLASS_MAPPINGS"
_LOADERS = frozenset({"importlib.import_module", "importlib.util.spec_from_file_location", "__import__"})
_MARKS_OF_A_NODE = frozenset({"INPUT_TYPES", "define_schema", "FUNCTION"})


class Program:
    """All Python files of a pack, with the imports between them."""

    def __init__(self, source: PackSource) -> None:
        self.source = source
        self.files = {file.path: FileIndex(file.path, file.tree) for file in source.python}
        self.modules = Modules(source.files)

    def sites(self, kind: type[Kind]) -> Iterator[CodeSite[Kind]]:
        """Yield the syntax nodes of one type in the files that ComfyUI may load."""
        for file in self.loaded:
            yield from file.sites(kind)

    def calls(self) -> Iterator[tuple[CodeSite[ast.Call], str]]:
        """Yield each call in the files that ComfyUI may load, with the dotted name of what it calls."""
        for file in self.loaded:
            yield from file.calls()

    @cached_property
    def loaded(self) -> list[FileIndex]:
        """The files that ComfyUI may load, which leaves out installers, tests and training scripts."""
        if ENTRY not in self.files:
            return [file for path, file in self.files.items() if path not in ("install.py", "setup.py")]
        paths = self.reach([ENTRY, "prestartup_script.py"])
        if any(_loads_by_name(self.files[path]) for path in paths):
            paths = self.reach([*paths, *(path for path, file in self.files.items() if _offers_nodes(file))])
        return [self.files[path] for path in sorted(paths)]

    def reach(self, roots: Iterable[str], follow: Callable[[ImportSite], bool] = lambda _: True) -> set[str]:
        """Return `roots` and all files that they import, through the import statements that `follow` accepts."""
        queue = [path for path in roots if path in self.files]
        seen = set(queue)
        for path in queue:
            for site in filter(follow, imports_of(self.files[path])):
                found = {file for file in self.modules.loaded_by(path, site.node) if file in self.files} - seen
                seen |= found
                queue += found
        return seen


@lru_cache(maxsize=1)
def program_of(source: PackSource) -> Program:
    """Return the index of a pack's Python files, which is built once and shared by all rules."""
    return Program(source)


def imports_of(file: FileIndex) -> list[ImportSite]:
    """Return a file's import statements, except those that ComfyUI never runs."""
    sites: list[ImportSite] = [*file.sites(ast.Import), *file.sites(ast.ImportFrom)]
    return [site for site in sites if not is_dormant(site)]


def members(definition: ast.ClassDef) -> dict[str, ast.AST]:
    """Return a class's methods and the values of its attributes, by name."""
    found: dict[str, ast.AST] = {}
    for statement in definition.body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            found[statement.name] = statement
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            found.update({target.id: statement.value for target in targets if isinstance(target, ast.Name)})
    return found


def node_classes(file: FileIndex) -> list[CodeSite[ast.ClassDef]]:
    """Return the classes in a file that look like ComfyUI nodes."""
    return [site for site in file.sites(ast.ClassDef) if not _MARKS_OF_A_NODE.isdisjoint(members(site.node))]


def writes_the_mappings(node: ast.AST) -> bool:
    """Return whether a syntax node binds NODE_CLASS_MAPPINGS or adds entries to it."""
    match node:
        case ast.alias(name=name) | ast.Name(id=name, ctx=ast.Store()):
            return name == MAPPINGS
        case ast.Subscript(value=table, ctx=ast.Store()) | ast.Attribute(value=table, attr="update" | "setdefault"):
            return last_name(table) == MAPPINGS
    return False


def _loads_by_name(file: FileIndex) -> bool:
    """Return whether a file loads modules dynamically, in a way that import statements don't show."""
    return any(
        name.endswith("from_file_location") or (text_of(call.node.args[0]) or ".").startswith(".")
        for call, name in file.calls()
        if name in _LOADERS and call.node.args
    )


def _offers_nodes(file: FileIndex) -> bool:
    return (file.tree, MAPPINGS) in file.bindings or bool(node_classes(file))
