"""The dashboard's lists of notable attempts, such as the failed, the slowest and the flaky ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from comfy_test.scenarios.app.figures import grouped
from comfy_test.scenarios.app.results import Result


@dataclass(frozen=True)
class Flaky:
    """A test that both passed and failed with the same label, with its counts and its latest failure."""

    latest_failure: Result
    passed: int
    judged: int


@dataclass(frozen=True)
class Listing:
    """One list of the dashboard: its title, its text when empty, and the function that picks its rows."""

    title: str
    if_empty: str
    pick: Callable[[list[Result]], Sequence[Result] | Sequence[Flaky]]


def _unreviewed(results: list[Result]) -> list[Result]:
    return [each for each in results if each.unreviewed]


def _lowest(results: list[Result]) -> list[Result]:
    return sorted((each for each in results if each.quality is not None), key=lambda each: each.quality or 0)


def _slowest(results: list[Result]) -> list[Result]:
    """Sort the judged results by AI time, longest first. Use the attempt's duration if none has an AI time."""
    judged = [each for each in results if each.judged]
    if timed := [each for each in judged if each.outcome.ai_seconds is not None]:
        return sorted(timed, key=lambda each: -(each.outcome.ai_seconds or 0))
    return sorted(judged, key=lambda each: -each.outcome.seconds)


def _latest(status: str) -> Callable[[list[Result]], list[Result]]:
    return lambda results: [each for each in reversed(results) if each.outcome.status == status]


def _flaky(results: list[Result]) -> list[Flaky]:
    """Return the flaky tests, with the most evenly split first.

    A test that passes with one model and fails with another is not flaky.
    """
    judged = (each for each in results if each.judged)
    flaky = []
    for same in grouped(judged, lambda each: (each.run.label, each.attempt.test, each.child)).values():
        failed = [each for each in same if each.outcome.status == "failed"]
        if 0 < len(failed) < len(same):
            flaky.append(Flaky(failed[-1], len(same) - len(failed), len(same)))
    return sorted(flaky, key=lambda each: abs(each.passed / each.judged - 0.5))


LISTS = {
    "unreviewed": Listing("Unreviewed", "Nothing waits for a score.", _unreviewed),
    "lowest": Listing("Lowest quality", "No attempt has been scored yet.", _lowest),
    "slowest": Listing("Slowest", "No attempt has passed or failed yet.", _slowest),
    "failed": Listing("Failed", "No attempt failed.", _latest("failed")),
    "flaky": Listing("Flaky", "No test has both passed and failed with one model.", _flaky),
    "broken": Listing("Broken", "No attempt is broken.", _latest("broken")),
}
