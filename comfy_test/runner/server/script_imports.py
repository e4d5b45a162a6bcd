"""Follows the imports among a pack's scripts."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

from comfy_test.analysis.source import PackSource

_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import)\s*\(?["'](\.[^"'?]+)""")


def with_imports(source: PackSource, scripts: Iterable[str]) -> list[str]:
    """Return the texts of these scripts, and of the pack's files that they import, directly or not."""
    files, texts = [file for file in scripts if file in source.files], []
    for file in files:  # The list grows as imports are found.
        texts.append(source.text(file))
        for path in _imported_by(source, file):
            if path not in files and path in source.files:
                files.append(path)
    return texts


def absent_import(source: PackSource, script: str) -> str | None:
    """Return a file that a script imports from its own folder or from one below it, and that the pack lacks."""
    below = (path for path in _imported_by(source, script) if path.startswith(f"{posixpath.dirname(script)}/"))
    return next((path for path in below if path not in source.files), None)


def _imported_by(source: PackSource, script: str) -> list[str]:
    specifiers = _RELATIVE_IMPORT.findall(source.text(script)) if script in source.files else ()
    return [posixpath.normpath(posixpath.join(posixpath.dirname(script), each)) for each in specifiers]
