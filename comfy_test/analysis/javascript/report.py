"""Applies the static rules to a pack's scripts, and finds imports of the frontend's legacy modules."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.linking import link
from comfy_test.analysis.javascript.namespaces import Namespaces
from comfy_test.analysis.javascript.rules import RULES
from comfy_test.analysis.javascript.rules.node_hooks import browser_nodes
from comfy_test.analysis.javascript.rules.rule import Pack, Rule
from comfy_test.analysis.javascript.web_folder import (
    MAX_SCRIPT_BYTES,
    MAX_TOTAL_BYTES,
    WebFolder,
    find_web_dir,
    normalised,
)
from comfy_test.analysis.source import PackSource
from comfy_test.model.finding import Finding, Severity, finding

_MOST_FINDINGS = 25
"""The most findings of one rule in one script. More are merged into one, as in a minified script."""
_MOST_IN_DETAIL = 100
_LEGACY_FOLDERS = ("/scripts/ui/", "/extensions/core/")
# Parsing is the slow part, and a script without one of these names no legacy module.
_MENTIONS = (b"scripts/ui", b"extensions/core", b"../core/")


@dataclass(frozen=True)
class JavascriptReport:
    """The findings of the JavaScript rules, with the folder and the namespaces that were used."""

    findings: list[Finding]
    files: int
    web_dir: str | None
    namespaces: Namespaces

    def document(self) -> dict[str, Any]:
        """Return the content of `javascript.json`. Its format has no notes, so all findings are warnings."""
        return {
            "web_dir": self.web_dir,
            "namespaces": list(self.namespaces.names),
            "namespaces_declared": self.namespaces.declared,
            "summary": {"errors": 0, "warnings": len(self.findings)},
            "findings": [
                {"level": "warn", "rule": one.code, "file": one.file, "line": one.line, "message": one.message}
                for one in self.findings
            ],
        }


def check_javascript(
    source: PackSource,
    *,
    pack_name: str,
    namespaces: Sequence[str] = (),
    node_ids: Collection[str] | None = None,
    web_dir: str | None = None,
) -> JavascriptReport:
    """Apply every JavaScript rule to the scripts in the pack's web folder, and return the report.

    `node_ids` are the pack's own nodes, or None if they are unknown. If `web_dir` is not given, it is looked for in the
    source.
    """
    owned = Namespaces.of(source, pack_name, namespaces)
    web_dir = find_web_dir(source) if web_dir is None else normalised(web_dir)
    if web_dir is None:
        return JavascriptReport([], 0, None, owned)
    folder = WebFolder(source, web_dir, pack_name)
    link(folder)
    scripts = folder.scripts.values()
    in_browser = frozenset(name for script in scripts for name in browser_nodes(script))
    pack = Pack(owned, None if node_ids is None else frozenset(node_ids), in_browser)
    findings = [one for script in scripts for one in sorted(_check(script, pack), key=lambda one: one.line or 0)]
    findings += map(_too_large, sorted(folder.too_large))
    return JavascriptReport(findings, len(scripts) + len(folder.too_large), web_dir, owned)


def _too_large(path: str) -> Finding:
    limits = f"{MAX_SCRIPT_BYTES >> 20} MiB for one script and {MAX_TOTAL_BYTES >> 20} MiB for all"
    message = f"No static rule has read {path}, as the limits are {limits}."
    return finding("note", "file-too-large", message, "If the file is a bundle, lint its sources.", file=path)


def _check(script: Script, pack: Pack) -> Iterator[Finding]:
    if script.tree.first_error is not None:
        yield finding(
            "note",
            "js-unparsed",
            "The script doesn't parse here, so the top-level statement around this line was not checked.",
            "Fix the syntax error. If browsers do load the script, its syntax is newer than this check knows.",
            file=script.path,
            line=script.line(script.tree.first_error),
        )
    for rule in RULES:
        yield from _apply(rule, script, pack)


def _apply(rule: Rule, script: Script, pack: Pack) -> Iterator[Finding]:
    severity: Severity = "note" if rule.about_names and not pack.namespaces.declared else "warning"
    hint = rule.hint.format(namespace=pack.namespaces.example)
    hits = sorted(rule.find(script, pack), key=lambda hit: hit[0].start)
    places = list(dict.fromkeys((script.line(node.start), message) for node, message in hits))
    detail = None
    # A bundle runs on the page like any script and may be the pack's own build, so its findings are merged and never
    # skipped.
    if len(places) > _MOST_FINDINGS or (len(places) > 1 and script.minified):
        (line, message), *rest = places
        places = [(line, f"{message} The script has {len(rest)} more of this kind.")]
        detail = "\n".join(f"{script.path}:{at}: {said}" for at, said in rest[:_MOST_IN_DETAIL])
    for line, message in places:
        yield finding(severity, rule.code, message, hint, file=script.path, line=line, detail=detail)


def legacy_imports(source: PackSource, web_dir: str) -> list[Finding]:
    """Return one warning that lists the scripts' imports of deprecated frontend modules, if there are any."""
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
            "Use `scripts/app.js`, `scripts/api.js` and the extension API instead. A later frontend may remove it.",
            file=file,
            line=line,
            detail="\n".join(f"{path}:{at}: {name}" for path, at, name in others) or None,
        )
    ]
