"""Tells an exception that a node raises on purpose, with words for its user, from one that it runs into."""

from __future__ import annotations

import ast
from functools import cache
from pathlib import Path

from comfy_test.runner.observations import Raised

_FEWEST_WORDS = 2


def is_deliberate(raised: Raised, comfyui: str) -> bool:
    """By the statement that raised it, which must be the pack's or ComfyUI's. A library speaks to programmers."""
    message, last = raised.message.strip(), next(reversed(raised.frames), None)
    # Some scripts put no space between words.
    if (
        last is None
        or not Path(last.file).is_relative_to(comfyui)
        or (len(message.split()) < _FEWEST_WORDS and message.isascii())
    ):
        return False
    for statement in _raisers(last.file):
        if statement.lineno <= last.line <= (statement.end_lineno or 0):
            if isinstance(statement, ast.Assert):
                return raised.type == "AssertionError"
            # Making the exception may itself have gone wrong.
            slipped = raised.type in ("NameError", "AttributeError", "TypeError")
            return not slipped or (
                isinstance(statement.exc, ast.Call) and ast.unparse(statement.exc.func) == raised.type
            )
    return False


@cache
def _raisers(file: str) -> list[ast.Raise | ast.Assert]:
    try:
        return [
            each for each in ast.walk(ast.parse(Path(file).read_bytes())) if isinstance(each, ast.Raise | ast.Assert)
        ]
    except (OSError, SyntaxError, ValueError):
        return []
