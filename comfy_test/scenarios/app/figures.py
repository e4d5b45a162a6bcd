"""Computes the dashboard's statistics, its ranking, and its chart of AI time against quality.

A broken or skipped attempt is counted, but is not part of any rate or mean.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from math import ceil, floor, log10, sqrt
from statistics import fmean
from typing import TypeVar

from comfy_test.scenarios.app.results import Name, Result

_K = TypeVar("_K", bound=Hashable)
_Z = 1.96


@dataclass(slots=True)
class Mean:
    """A running mean."""

    total: float = 0
    count: int = 0

    def add(self, value: float | None) -> None:
        """Include a value in the mean. None is ignored."""
        if value is not None:
            self.total += value
            self.count += 1

    @property
    def value(self) -> float:
        """The mean, or 0 if there are no values."""
        return self.total / self.count if self.count else 0


class Figures:
    """The counts and means of a group of results."""

    def __init__(self, results: Iterable[Result] = ()) -> None:
        self.statuses: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()
        self.unreviewed = self.children = 0
        self.ai_seconds, self.quality = Mean(), Mean()
        self.scores: defaultdict[str, Mean] = defaultdict(Mean)
        self.timers: defaultdict[str, Mean] = defaultdict(Mean)
        for result in results:
            self._add(result)

    @property
    def judged(self) -> int:
        """The number of results that passed or failed."""
        return self.statuses["passed"] + self.statuses["failed"]

    @property
    def rate(self) -> float:
        """The fraction of the judged results that passed, or 0 if there are none."""
        return self.statuses["passed"] / self.judged if self.judged else 0

    @property
    def likely(self) -> tuple[float, float]:
        """The 95% Wilson interval of the pass rate. It starts at 21% for 1 pass of 1, and at 89% for 30 of 30."""
        if not (n := self.judged):
            return (0, 1)
        middle = self.rate + _Z**2 / (2 * n)
        reach = _Z * sqrt(self.rate * (1 - self.rate) / n + _Z**2 / (4 * n * n))
        low, high = (round(end / (1 + _Z**2 / n), 9) for end in (middle - reach, middle + reach))
        return (low, high)

    def _add(self, result: Result) -> None:
        outcome = result.outcome
        self.statuses[outcome.status] += 1
        self.children += result.child is not None
        if not result.judged:
            return
        self.unreviewed += result.unreviewed
        self.ai_seconds.add(outcome.ai_seconds)
        self.quality.add(result.quality)
        for flag in outcome.flags:
            if flag.kind == "finding" and outcome.status == "failed":
                self.findings[flag.name] += 1
        for name, share in result.shares.items():
            self.scores[name].add(share)
        for name, seconds in outcome.timers.items():
            self.timers[name].add(seconds)


def grouped(results: Iterable[Result], key: Callable[[Result], _K]) -> dict[_K, list[Result]]:
    """Group results by a key, and keep their order."""
    groups: dict[_K, list[Result]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return groups


@dataclass
class Contender:
    """The results for one value of the setting that is compared, which is usually a model."""

    name: str
    colour: int
    results: list[Result]
    figures: Figures = field(init=False)
    sections: dict[str, Figures] = field(init=False)
    tests: dict[Name, Figures] = field(init=False)
    """The figures of each test and child that was judged."""
    changes: dict[Name, float] = field(init=False)
    """For each test that the last two runs both judged, by how much its pass rate rose between them."""
    by_test: float = 0
    """The mean of the tests' pass rates, over the tests that every contender ran."""
    attempts_counted: int = 0
    """The number of judged attempts that `by_test` is computed from."""

    def __post_init__(self) -> None:
        self.figures = Figures(self.results)
        by_section = grouped(self.results, lambda result: result.attempt.section)
        self.sections = {section: Figures(results) for section, results in by_section.items()}
        judged = [each for each in self.results if each.judged]
        self.tests = _by_test(judged)
        runs = list(grouped(judged, lambda each: each.run_id).values())
        before, last = map(_by_test, runs[-2:]) if len(runs) > 1 else ({}, {})
        self.changes = {test: last[test].rate - before[test].rate for test in last if test in before}

    @property
    def change(self) -> float | None:
        """The mean of `changes`, or None if there are none."""
        return round(fmean(self.changes.values()), 9) if self.changes else None


def _by_test(results: Iterable[Result]) -> dict[Name, Figures]:
    return {test: Figures(own) for test, own in grouped(results, lambda each: each.test).items()}


def ranked(contenders: Iterable[Contender]) -> list[Contender]:
    """Set each contender's `by_test`, and return the contenders with the best first.

    Ranking by `by_test` means that neither more attempts nor easier tests improve a rank. Ties are decided by the lower
    end of the pass rate's interval, and then by quality.
    """
    every = list(contenders)
    shared = shared_tests(every)
    for each in every:
        counted = [each.tests[test] for test in shared or each.tests] if each.tests else []
        each.by_test = round(fmean(one.rate for one in counted), 9) if counted else 0
        each.attempts_counted = sum(one.judged for one in counted)

    def merit(each: Contender) -> tuple[bool, float, float, float]:
        return (each.figures.judged > 0, each.by_test, each.figures.likely[0], each.figures.quality.value)

    return sorted(every, key=merit, reverse=True)


def shared_tests(contenders: Iterable[Contender]) -> set[Name]:
    """Return the tests that every contender has a pass rate for. A contender with no rates is ignored."""
    ran = [set(each.tests) for each in contenders if each.tests]
    return set.intersection(*ran) if ran else set()


@dataclass(frozen=True)
class Mark:
    """One point of the chart: a contender's mean AI time and mean quality, for one test or for all."""

    contender: Contender
    test: Result | None
    """The worst attempt of the test that it stands for. None for the mark of all the contender's tests."""
    seconds: float
    quality: float
    count: int


@dataclass(frozen=True)
class Chart:
    """The points and the time axis of the chart of AI time against quality."""

    marks: list[Mark]
    ticks: list[float]
    """The ticks of the time axis in seconds, from 0 to its end."""


def time_against_quality(contenders: list[Contender]) -> Chart | None:
    """Return the chart, or None if no result has both an AI time and a quality.

    There is a point for each test and not for each attempt, because thousands of points would hide each other.
    """
    tests, wholes = [], []
    for contender in contenders:
        known = [each for each in contender.results if each.outcome.ai_seconds is not None and each.quality is not None]
        for same in grouped(known, lambda each: each.test).values():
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
