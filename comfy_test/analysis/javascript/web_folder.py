"""Finds a pack's web folder and the scripts that the page loads from it, and resolves their imports."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from urllib.parse import unquote

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.program.index import FileIndex, last_name, text_of
from comfy_test.analysis.program.pack import ENTRY, program_of
from comfy_test.analysis.source import PackSource

MAX_SCRIPT_BYTES, MAX_TOTAL_BYTES = 2**20, 8 * 2**20
"""Limits on the scripts that are parsed. A minified script's tree takes over 200 times its size in memory."""
_MOST_STEPS = 200


def find_web_dir(source: PackSource) -> str | None:
    """Return the pack's web folder as its source declares it, or else a usual one. Return None if it has none."""
    for candidate in _candidates(source):
        if candidate and any(path.startswith(_prefix(candidate)) for path in source.files):
            return normalised(candidate)
    return None


def normalised(web_dir: str) -> str:
    """Return a folder's path with forward slashes, and without `./` or a final slash."""
    return posixpath.normpath(web_dir.replace("\\", "/"))


def setting(source: PackSource, *keys: str) -> str:
    """Return a string from pyproject.toml, or an empty string if the value is absent or is not a string."""
    return value if isinstance(value := source.setting(*keys), str) else ""


class WebFolder:
    """The folder of a pack that ComfyUI serves to the browser."""

    def __init__(self, source: PackSource, web_dir: str, pack_name: str) -> None:
        self._source = source
        self._prefix = _prefix(web_dir)
        self._files = {path for path in source.files if path.startswith(self._prefix)}
        # ComfyUI serves `WEB_DIRECTORY` under the folder's name, and `[tool.comfy] web` under the project's.
        self._served_as = (pack_name or "pack", setting(source, "project", "name"))

    @cached_property
    def too_large(self) -> set[str]:
        """The paths of the scripts that the size limits exclude. The smallest scripts are read first."""
        sized = sorted((self._source.size(path), path) for path in self._files if path.endswith((".js", ".mjs")))
        totals = accumulate(size for size, _ in sized)
        pairs = zip(sized, totals, strict=True)
        return {path for (size, path), total in pairs if size > MAX_SCRIPT_BYTES or total > MAX_TOTAL_BYTES}

    @cached_property
    def scripts(self) -> dict[str, Script]:
        """The scripts by path: every `.js` file, which the page always loads, and each `.mjs` that they import."""
        found = {path: self._read(path) for path in self._files - self.too_large if path.endswith(".js")}
        unreached = {path for path in self._files - self.too_large if path.endswith(".mjs")}
        waiting = list(found.values())
        while waiting and unreached:
            script = waiting.pop()
            for _, specifier in script.imports if b".mjs" in script.source else ():
                if (path := self.file(script, specifier)) and path in unreached:
                    unreached.remove(path)
                    found[path] = self._read(path)
                    waiting.append(found[path])
        return dict(sorted(found.items()))

    def url(self, script: Script, specifier: str) -> str | None:
        """Return the path on ComfyUI's server that an import requests, or None for another host or a package."""
        if not specifier.startswith(("/", "./", "../")) or specifier.startswith("//"):
            return None
        folder = posixpath.dirname(f"/extensions/{self._served_as[0]}/{script.path.removeprefix(self._prefix)}")
        return posixpath.normpath(posixpath.join(folder, unquote(specifier.partition("#")[0].partition("?")[0])))

    def file(self, script: Script, specifier: str) -> str | None:
        """Return the pack's own file that an import requests, or None if it requests something else."""
        match (self.url(script, specifier) or "").split("/", 3):
            case ["", "extensions", pack, rest] if pack in self._served_as and self._prefix + rest in self._files:
                return self._prefix + rest
        return None

    def _read(self, path: str) -> Script:
        return Script(path, self._source.text(path))


def _prefix(web_dir: str) -> str:
    folder = normalised(web_dir)
    return "" if folder == "." else f"{folder}/"


def _candidates(source: PackSource) -> Iterator[str]:
    yield setting(source, "tool", "comfy", "web")
    for file, value in _declarations(source):
        if parts := [part.strip("/\\") for part in _literals(file, value)]:
            yield from (posixpath.join(*parts), posixpath.join(posixpath.dirname(file.path), *parts))
    yield from ("web", "javascript")


def may_serve_scripts(source: PackSource) -> bool:
    """Return whether the pack has scripts, and its code declares a web folder in some way."""
    return any(path.endswith(".js") for path in source.scanned) and any(
        word in source.text(file.path) for file in source.python for word in ("WEB_DIRECTORY", "EXTENSION_WEB_DIRS")
    )


def _declarations(source: PackSource) -> Iterator[tuple[FileIndex, ast.expr]]:
    """Yield each value that the code gives to `WEB_DIRECTORY` or to an entry of ComfyUI's `EXTENSION_WEB_DIRS`."""
    for file in sorted(program_of(source).loaded, key=lambda file: file.path != ENTRY):
        names = [site.node for site in file.sites(ast.Name) if site.node.id == "WEB_DIRECTORY"]
        entries = [
            site.node for site in file.sites(ast.Subscript) if last_name(site.node.value) == "EXTENSION_WEB_DIRS"
        ]
        for target in (*names, *entries):
            if (value := file.value_of(target)) and value is not target:
                yield file, value


def _literals(file: FileIndex, value: ast.expr) -> Iterator[str]:
    """Yield the strings that a path is built from, in order, also through variables that are assigned once."""
    stack: list[ast.AST] = [value]
    for _ in range(_MOST_STEPS):
        if not stack:
            return
        node = stack.pop()
        if part := text_of(node):
            yield part
        elif isinstance(node, ast.Name):
            stack += assigned if len(assigned := file.assigned(node)) == 1 else []
        else:
            stack += reversed(list(ast.iter_child_nodes(node)))
