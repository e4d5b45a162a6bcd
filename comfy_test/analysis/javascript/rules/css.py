"""Reads the selectors out of a style sheet."""

from __future__ import annotations

import re
from collections.abc import Iterator

from comfy_test.analysis.javascript.language.values import UNKNOWN

# An unclosed comment or string runs to the end, so that nothing is scanned twice.
_TOKEN = re.compile(
    r"""/\*.*?(?:\*/|\Z)|"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\\.|[^{};,()/"'\\]+|.""",
    re.DOTALL,
)
_GROUPS = ("@media", "@supports", "@layer", "@container", "@starting-style")
_NAME = re.compile(rf"[\w{UNKNOWN}-]+")
_NEGATION = re.compile(r":not\([^()]*\)")


def selectors(sheet: str) -> Iterator[str]:
    """Each outermost selector. Nested ones are confined by it, and `@keyframes` and the like select nothing.

    An unknown part that stands where whole rules could is given as a selector too.
    """
    listed: list[list[str]] = [[]]
    skipped = brackets = 0
    for match in _TOKEN.finditer(sheet):
        token = match.group()
        if skipped:
            skipped += (token == "{") - (token == "}")
        elif token in ("{", "}") or (token == ";" and not brackets):
            prelude = ["".join(parts).strip() for parts in listed]
            if not prelude[0].startswith("@"):
                yield from (one for one in prelude if one and (token == "{" or UNKNOWN in one))
            skipped = int(token == "{" and not prelude[0].lower().startswith(_GROUPS))
            listed, brackets = [[]], 0
        elif token == "," and not brackets:
            listed.append([])
        elif not token.startswith("/*"):
            brackets += (token == "(") - (token == ")")
            listed[-1].append(token)
    if any(UNKNOWN in token for parts in listed for token in parts):
        yield UNKNOWN


def names_in(selector: str) -> list[str]:
    """The classes, ids, tags and attributes that an element or its surroundings must have to match."""
    return [name.removeprefix("data-") for name in _NAME.findall(_NEGATION.sub("", selector))]
