"""An objection, which is one thing that publishing the pack would refuse, drop or get wrong."""

from __future__ import annotations

import re
from dataclasses import dataclass

from comfy_test.analysis.source import PackSource
from comfy_test.model.codes import Code

PYPROJECT = "pyproject.toml"


@dataclass(frozen=True)
class Objection:
    """One objection to publishing the pack, with its place."""

    code: Code
    message: str
    hint: str
    file: str | None = None
    line: int | None = None
    detail: str | None = None
    tolerated: bool = False
    """Whether the pack is published all the same, and works for most users."""


def line_of(source: PackSource, key: str) -> int | None:
    """Return the first line of pyproject.toml that starts with a key, or None."""
    text = source.text(PYPROJECT)
    found = re.search(rf"""^[ \t]*["']?{re.escape(key)}\b""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None
