"""Links each imported name to its value, which is an export of the frontend or of another script of the pack."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

from comfy_test.analysis.javascript.language.literals import string, targets
from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.tree import Node, Value
from comfy_test.analysis.javascript.web_folder import WebFolder

_MOST_MODULES = 64
"""The number of modules through which re-exports are followed, as they may form a cycle."""


@dataclass
class _Exports:
    own: dict[str, Node] = field(default_factory=dict)
    passed_on: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each re-exported name, the specifier of its module and its name in that module."""
    stars: list[str] = field(default_factory=list)


def link(folder: WebFolder) -> None:
    """Add the exported value to the binding of each name that the folder's scripts import."""
    exports = {path: _exports(script) for path, script in folder.scripts.items()}
    for script in folder.scripts.values():
        for local, specifier, name in _imported(script):
            if local.binding:
                local.binding.values.append(_find(folder, exports, script, specifier, name))


def _find(folder: WebFolder, exports: dict[str, _Exports], script: Script, specifier: str, name: str) -> Value | None:
    waiting = [(script, specifier, name)]
    for script, specifier, name in waiting:
        url = folder.url(script, specifier) or ""
        if url.startswith("/scripts/"):
            module = posixpath.basename(url).removesuffix(".js")
            # `export *` from several of the frontend's modules doesn't say which one has the name; any will do.
            return Value(None, ("comfyAPI", module) if name == "*" else ("comfyAPI", module, name))
        path = folder.file(script, specifier)
        if path not in exports or len(waiting) > _MOST_MODULES:
            continue
        found = exports[path]
        if name in found.own:
            return Value(found.own[name])
        onward = (
            [found.passed_on[name]] if name in found.passed_on else [(s, name) for s in found.stars[:_MOST_MODULES]]
        )
        waiting.extend((folder.scripts[path], *step) for step in onward)
    return None


def _imported(script: Script) -> Iterator[tuple[Node, str, str]]:
    for statement in script.nodes("import_statement"):
        specifier = string(statement.get("source")) or ""
        clause = statement.children[0]
        for part in clause.children if clause.type == "import_clause" else ():
            if part.type == "identifier":
                yield part, specifier, "default"
            elif part.type == "namespace_import":
                yield part.children[0], specifier, "*"
            else:
                yield from (
                    (one.children[-1], specifier, one.children[0].text) for one in part.children if one.children
                )


def _exports(script: Script) -> _Exports:
    found = _Exports()
    for statement in script.nodes("export_statement"):
        specifier = string(statement.get("source"))
        if specifier and len(statement.children) == 1:
            found.stars.append(specifier)
        elif value := statement.get("value"):
            found.own["default"] = value
        elif declaration := statement.get("declaration"):
            declared = [declaration] if declaration.get("name") else declaration.children
            found.own.update((name.text, name) for one in declared for name, _ in targets(one.get("name")))
        clauses = (child for child in statement.children if child.type == "export_clause")
        for one in (one for clause in clauses for one in clause.children if one.children):
            if specifier:
                found.passed_on[one.children[-1].text] = (specifier, one.children[0].text)
            else:
                found.own[one.children[-1].text] = one.children[0]
    return found
