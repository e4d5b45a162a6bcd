"""AI time against quality: where each mark goes, from 0 to 1 along both axes."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, floor, log10
from statistics import fmean

from comfy_test.scenarios.app.figures import Contender, grouped
from comfy_test.scenarios.app.results import Result


@dataclass(frozen=True)
class Mark:
    contender: Contender
    test: Result | None
    """The worst attempt of the test that it stands for. None for the mark of all the contender's tests."""
    seconds: float
    quality: float
    count: int


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    ticks: list[float]
    """In seconds, from 0 to the axis' end."""


def time_against_quality(contenders: list[Contender]) -> Chart | None:
    """A mark for each test, and not each attempt, or thousands would hide each other."""
    tests, wholes = [], []
    for contender in contenders:
        known = [each for each in contender.results if each.outcome.ai_seconds is not None and each.quality is not None]
        for same in grouped(known, lambda each: (each.attempt.test, each.child)).values():
            tests.append(_mark(contender, min(same, key=lambda each: each.quality or 0), same))
        if known:
            wholes.append(_mark(contender, None, known))
    return Chart(tests + wholes, _ticks(max(mark.seconds for mark in tests))) if tests else None


def _mark(contender: Contender, test: Result | None, results: list[Result]) -> Mark:
    seconds = fmean(each.outcome.ai_seconds or 0 for each in results)
    return Mark(contender, test, seconds, fmean(each.quality or 0 for each in results), len(results))


def _ticks(most: float) -> list[float]:
    most = max(most, 0.01)
    power = 10.0 ** floor(log10(most / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 6)
    return [round(step * number, 9) for number in range(ceil(most / step) + 1)]
