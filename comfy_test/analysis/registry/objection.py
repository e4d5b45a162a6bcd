"""The result type of the Registry checks. An objection is one problem that publishing the pack would have."""

from __future__ import annotations

import re
from dataclasses import dataclass

from comfy_test.analysis.source import PackSource
from comfy_test.model.codes import Code

PYPROJECT = "pyproject.toml"


@dataclass(frozen=True)
class Objection:
    """One problem with publishing the pack, with the file and the line where it is."""

    code: Code
    message: str
    hint: str
    file: str | None = None
    line: int | None = None
    detail: str | None = None
    tolerated: bool = False
    """Whether the pack can be published despite this problem, and then works for most users."""


def line_of(source: PackSource, key: str) -> int | None:
    """Return the first line of pyproject.toml that starts with a key, or None."""
    text = source.text(PYPROJECT)
    found = re.search(rf"""^[ \t]*["']?{re.escape(key)}\b""", text, re.MULTILINE)
    return text.count("\n", 0, found.start()) + 1 if found else None
