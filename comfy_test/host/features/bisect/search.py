"""Pure functions that decide which commits may have introduced the fault, and which to test next.

A set of commits is stored as the bits of an integer.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from comfy_test.host.features.bisect.history import Commit

Verdict = Literal["good", "bad", "skip", "other"]
"""A commit's verdict.

`skip` means that ComfyUI itself is unusable. `other` means that the pack fails in another way, which may hide the
fault.
"""


@dataclass(frozen=True)
class SearchState:
    """The state of a search: the remaining suspects, and the next commit to test."""

    suspects: tuple[Commit, ...]
    """The suspects, each after its parents. The last is known to be bad, so it is the answer if it is alone."""
    to_try: Commit | None
    steps_left: int
    """The estimated number of further steps, if no commit is skipped."""


def search_state(between: Sequence[Commit], verdicts: Mapping[str, Verdict]) -> SearchState:
    """Return the state of a search. `between` has each commit after its parents, and ends with the bad commit."""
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

    # Another failure may last for hundreds of commits, so they are not tested one by one as skips are.
    # The search continues after the last such commit, and then before the first. Those between stay suspects.
    others = reach_of("other", suspects)
    after = suspects
    for ancestors in others:
        after &= ~ancestors
    for window in (after, suspects & others[0] if others else 0):
        skipped = reach_of("skip", window)
        untried = [c for c in among(window) if c.sha not in verdicts and c is not between[-1]]
        if untried:
            best = max(untried, key=lambda commit: _score(reach[commit.sha], window, skipped))
            return SearchState(tuple(among(suspects)), best, len(untried).bit_length())
    return SearchState(tuple(among(suspects)), None, 0)


def _score(ancestors: int, window: int, skipped: Sequence[int]) -> int:
    """Return the least number of commits that a commit's verdict rules out, as `git bisect` computes it.

    The score is lower near a skipped commit, because its neighbours must often be skipped too.
    """
    below = (ancestors & window).bit_count()
    return min(below, window.bit_count() - below, *(((ancestors ^ skip) & window).bit_count() for skip in skipped))
