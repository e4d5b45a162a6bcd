"""Makes a pack's text safe to show, by replacing characters that control a terminal or that XML forbids."""

from __future__ import annotations

import re

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_CONTROL_PICTURES = 0x2400


def visible(text: str) -> str:
    """Replace control characters, and others that are unsafe to show, with visible symbols."""
    return _UNSAFE.sub(_picture, text.replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    """Cut text to at most `most` characters, ending with an ellipsis if it was cut."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _picture(match: re.Match[str]) -> str:
    return chr(_CONTROL_PICTURES + ord(match[0])) if match[0] < " " else "\N{REPLACEMENT CHARACTER}"
