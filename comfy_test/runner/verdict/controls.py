"""Controls, which repeat the run of a suspected fault with one change to show whose fault it is.

A control runs only after a suspected fault, so it costs a healthy pack nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from comfy_test.runner.verdict.evidence import Control, Evidence

_Change = TypeVar("_Change")


def with_other_inputs(changes: Iterable[_Change], recurs: Callable[[_Change], bool | None]) -> Control:
    """Try each change of an input until the fault goes away.

    `recurs` runs one change. It returns whether the fault came again, or None if the run did not get that far.
    """
    result: Control = "untried"
    for again in map(recurs, changes):
        if again is False:
            return "changed"
        result = "same" if again else result
    return result


def without_pack(suspects: Sequence[Evidence], causes: Callable[[], Iterable[Hashable] | None]) -> list[Evidence]:
    """Return the suspects, each with the result of one shared run without the pack.

    `causes` makes that run. It returns the causes of the faults that it met, or None if it could not be made.
    """
    if not suspects or (met := causes()) is None:
        return [replace(each, without_pack="untried") for each in suspects]
    shared = set(met)
    return [replace(each, without_pack="same" if each.cause in shared else "changed") for each in suspects]
