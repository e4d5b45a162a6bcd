"""A branch's status badge. It is green only if every lane passed in a run that vouches for its commit."""

from __future__ import annotations

from collections import Counter

from comfy_test.report.dashboard_data import Branch
from comfy_test.report.pages import page

_LABEL = "comfy-test"
_COLOURS = {"passed": "#17752f", "failed": "#c4202b", "broken": "#7b3fc4", "partial": "#855d00"}
_ORDER = ("failed", "broken", "passed", "partial", "outdated", "unreadable", "not run")
_LETTER_WIDTH = 6.3
_PADDING = 6


def standing(branch: Branch) -> tuple[str, str]:
    """The branch's tone, and its state in words."""
    counts = Counter[str](lane.state for lane in branch.lanes)
    present = [state for state in _ORDER if counts[state]]
    words = present if len(present) == 1 else [f"{counts[state]} {state}" for state in present]
    if present[0] in ("failed", "broken"):
        return present[0], ", ".join(words)
    passes = [lane.outcome for lane in branch.lanes if lane.state == "passed" and lane.outcome]
    caveat = passes[0].caveat if passes and all(outcome.caveat for outcome in passes) else None
    return "passed" if present == ["passed"] else "partial", ", ".join(filter(None, [*words, caveat]))


def badge_svg(branch: Branch) -> str:
    tone, words = standing(branch)
    left, right = (round(len(text) * _LETTER_WIDTH) + 2 * _PADDING for text in (_LABEL, words))
    sizes = {"left": left, "right": right, "padding": _PADDING}
    return page("dashboard_badge.svg", label=_LABEL, words=words, colour=_COLOURS[tone], **sizes)
