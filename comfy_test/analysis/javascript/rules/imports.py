"""The rule for imports that a browser can't resolve."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.analysis.javascript.language.script import Script
from comfy_test.analysis.javascript.language.values import UNKNOWN
from comfy_test.analysis.javascript.rules.rule import Hit, Pack, quoted

_URL_STARTS = ("/", "./", "../", "http:", "https:", "data:", "blob:")


def bare_imports(script: Script, pack: Pack) -> Iterator[Hit]:
    """Yield each import that names a package instead of a path or a URL."""
    for node, specifier in script.imports:
        known, unknown, _ = specifier.lower().partition(UNKNOWN)
        if not known.startswith(_URL_STARTS) and not (unknown and any(url.startswith(known) for url in _URL_STARTS)):
            yield node, f"Imports {quoted(specifier)} by package name, which a browser can't resolve by itself."
