"""Imports of the frontend's legacy modules."""

from __future__ import annotations

from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.web_folder import WebFolder
from comfy_test.analysis.source import PackSource
from comfy_test.model.finding import Finding, finding

_LEGACY_FOLDERS = ("/scripts/ui/", "/extensions/core/")
# Parsing is the slow part, and a script without one of these names no legacy module.
_MENTIONS = (b"scripts/ui", b"extensions/core", b"../core/")


def legacy_imports(source: PackSource, web_dir: str) -> list[Finding]:
    folder = WebFolder(source, web_dir, source.root.name)
    places = [
        (script.path, script.line(node.start), url[1:].replace(UNKNOWN, "…"))
        for script in folder.scripts.values()
        if any(mention in script.source for mention in _MENTIONS)
        for node, specifier in script.imports
        if (url := folder.url(script, specifier)) and (url == "/scripts/ui.js" or url.startswith(_LEGACY_FOLDERS))
    ]
    if not places:
        return []
    (file, line, module), *others = places
    count = f"{len(places)} legacy imports in all" if others else "1 legacy import"
    return [
        finding(
            "warning",
            "frontend-api-deprecated",
            f"Imports `{module}`, a deprecated module of the frontend ({count}).",
            "Use `scripts/app.js`, `scripts/api.js` and the extension API instead; a later frontend may drop it.",
            file=file,
            line=line,
            detail="\n".join(f"{path}:{at}: {name}" for path, at, name in others) or None,
        )
    ]
