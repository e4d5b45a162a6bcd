"""Resolves import statements to the files of the pack that they load."""

from __future__ import annotations

import ast
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

_COMFYUI_MODULES = frozenset(
    {"comfy", "comfy_api", "comfy_execution", "comfy_extras", "execution", "folder_paths", "latent_preview"}
    | {"node_helpers", "nodes", "server"}
)

Parts = tuple[str, ...]


class Modules:
    """The pack's Python modules, each by its path from the pack's root."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._files: dict[Parts, str] = {}
        self._parents: dict[str, set[Parts]] = defaultdict(set)
        for path in sorted(paths):
            if path.endswith(".py"):
                parts = PurePosixPath(path[:-3]).parts
                parts = parts[:-1] if parts[-1] == "__init__" else parts
                self._files[parts] = path
                for depth, name in enumerate(parts):
                    self._parents[name].add(parts[:depth])

    def owns(self, name: str) -> bool:
        """Return whether a module or package at any depth has this name, as `sys.path` can expose any of them."""
        return name in self._parents

    def file_of(self, module: Parts) -> str | None:
        """Return the path of a module's file, or None if the pack has no such file."""
        return self._files.get(module)

    def locate(self, importer: str, level: int, name: str | None) -> Parts | None:
        """Return an imported module's path from the pack's root, or None if the module is not the pack's."""
        parts = tuple(name.split(".")) if name else ()
        folder = PurePosixPath(importer).parent.parts
        if level:
            return None if level - 1 > len(folder) else folder[: len(folder) - level + 1] + parts
        # ComfyUI's and Python's own modules are imported before any pack, so a pack's file of the same name never
        # replaces them.
        if not parts or parts[0] in _COMFYUI_MODULES or parts[0] in sys.stdlib_module_names:
            return None
        bases = self._parents.get(parts[0], set())
        return (
            (folder if folder in bases else min(bases, key=lambda base: (len(base), base))) + parts if bases else None
        )

    def loaded_by(self, importer: str, statement: ast.Import | ast.ImportFrom) -> list[str]:
        """Return the pack's files that an import statement loads, including each `__init__.py` on the way."""
        if isinstance(statement, ast.Import):
            named = [self.locate(importer, 0, alias.name) for alias in statement.names]
        else:
            base = self.locate(importer, statement.level, statement.module)
            named = [] if base is None else [(*base, alias.name) for alias in statement.names]
        packages = (module[:end] for module in named if module for end in range(1, len(module) + 1))
        return [self._files[module] for module in packages if module in self._files]
