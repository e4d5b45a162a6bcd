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
        for specifier in _RELATIVE_IMPORT.findall(texts[-1]):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file), specifier))
            if path not in files and path in source.files:
                files.append(path)
    return texts
