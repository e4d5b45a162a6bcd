"""Which commits may have brought the fault, and which to try next. Pure: a set of commits is the bits of an integer.

What a search has seen, and how it ended.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from comfy_test.host.features.bisect.history import Commit

Verdict = Literal["good", "bad", "skip", "other"]
"""`skip`: ComfyUI itself is unusable. `other`: the pack fails in another way, which may hide the fault."""


@dataclass(frozen=True)
class Standing:
    suspects: tuple[Commit, ...]
    """Each after its parents. The last is known to be bad, so if it is alone it is the answer."""
    to_try: Commit | None
    steps_left: int
    """If none of them is skipped."""


def standing_of(between: Sequence[Commit], verdicts: Mapping[str, Verdict]) -> Standing:
    """`between` has each commit after its parents, and ends in the bad one."""
    reach: dict[str, int] = {}
    for number, commit in enumerate(between):
        reach[commit.sha] = 1 << number
        for parent in commit.parents:
            reach[commit.sha] |= reach.get(parent, 0)

    def among(commits: int) -> list[Commit]:
        return [commit for number, commit in enumerate(between) if commits >> number & 1]

    def reach_of(verdict: Verdict, within: int) -> list[int]:
        return [reach[commit.sha] for commit in among(within) if verdicts.get(commit.sha) == verdict]

    every = suspects = reach[between[-1].sha]
    for ancestors in reach_of("bad", every):
        suspects &= ancestors
    for ancestors in reach_of("good", every):
        suspects &= ~ancestors

    # Another failure may go on for hundreds of commits, so it is not walked like a skip. The fault is looked for
    # after the last such commit, and then before the first. Those in between stay suspects.
    others = reach_of("other", suspects)
    after = suspects
    for ancestors in others:
        after &= ~ancestors
    for window in (after, suspects & others[0] if others else 0):
        skipped = reach_of("skip", window)
        untried = [c for c in among(window) if c.sha not in verdicts and c is not between[-1]]
        if untried:
            best = max(untried, key=lambda commit: _worth(reach[commit.sha], window, skipped))
            return Standing(tuple(among(suspects)), best, len(untried).bit_length())
    return Standing(tuple(among(suspects)), None, 0)


def _worth(ancestors: int, window: int, skipped: Sequence[int]) -> int:
    """How many commits its verdict rules out at the least, as in git. Less near a skip, whose neighbours often are."""
    below = (ancestors & window).bit_count()
    return min(below, window.bit_count() - below, *(((ancestors ^ skip) & window).bit_count() for skip in skipped))
