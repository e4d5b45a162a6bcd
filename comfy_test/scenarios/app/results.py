"""A run with its scores, kept in memory and brought up to date from the disk."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from threading import Lock
from typing import Any

from comfy_test.scenarios.app.added_packs import pack_id
from comfy_test.scenarios.app.scores import Review, ScoreFile
from comfy_test.scenarios.model.pack import Criterion
from comfy_test.scenarios.model.run import Attempt, Outcome, Run
from comfy_test.scenarios.store.runs import RunFolder

Name = tuple[str, str | None]
"""An attempt's key, and the name of one of its children."""


@dataclass(slots=True)
class Result:
    """An attempt, or a child of one, which counts and is scored as an attempt of its own."""

    run_id: str
    run: Run
    attempt: Attempt
    child: str | None
    outcome: Outcome
    review: Review | None = None
    shares: dict[str, float] = field(default_factory=dict)
    """Each score from 0 to 1, so that they can be compared whatever their range."""
    quality: float | None = None
    """Their mean, once it has them all."""

    def take(self, review: Review) -> None:
        given = review.scores if self.judged else {}
        shares = {
            name: (given[name] - each.min) / (each.max - each.min)
            for name, each in self.rubric.items()
            if name in given and each.min <= given[name] <= each.max
        }
        self.review, self.shares = review, shares
        self.quality = fmean(shares.values()) if shares and len(shares) == len(self.rubric) else None

    @property
    def rubric(self) -> Mapping[str, Criterion]:
        return self.run.catalogue.pack.rubric

    @property
    def judged(self) -> bool:
        """Whether it says anything of the model."""
        return self.outcome.status in ("passed", "failed")

    @property
    def redone_since_review(self) -> bool:
        return bool(self.review and self.review.scores and self.review.take != self.attempt.take)

    @property
    def unreviewed(self) -> bool:
        return self.judged and bool(self.rubric) and (self.quality is None or self.redone_since_review)

    @property
    def title(self) -> str:
        return f"{self.attempt.title} › {self.outcome.title}" if self.child else self.attempt.title

    @property
    def address(self) -> dict[str, Any]:
        return {"id": self.run_id, "key": self.attempt.key, "child": self.child}


class Results:
    """A run's results in order. Finding one, scoring it and finding the next take no pass over them."""

    def __init__(self, run_id: str, run: Run, attempts: Mapping[str, Attempt]) -> None:
        self.every = [each for attempt in attempts.values() for each in _results_of(run_id, run, attempt)]
        self.places = {(each.attempt.key, each.child): place for place, each in enumerate(self.every)}
        self._unreviewed = bytearray(each.unreviewed for each in self.every)

    def take(self, review: Review) -> None:
        if (place := self.places.get((review.attempt, review.child))) is not None:
            self.every[place].take(review)
            self._unreviewed[place] = self.every[place].unreviewed

    def unreviewed_from(self, place: int) -> Result | None:
        found = self._unreviewed.find(1, place)
        return self.every[found] if found >= 0 else None

    @property
    def unreviewed(self) -> int:
        return self._unreviewed.count(1)


class ScoredRun:
    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.id = folder, folder.id
        self._lock = Lock()
        self._scores = ScoreFile(folder.path)
        self._reviews: dict[Name, Review] = {}
        self._run: tuple[object, Run] | None = None
        self._results: tuple[object, Results] | None = None

    @property
    def run(self) -> Run:
        return self._stamped_run()[1]

    @property
    def pack(self) -> str:
        return pack_id(self.run.catalogue.folder)

    def results(self) -> Results:
        with self._lock:
            if self._scores.was_rewritten():
                self._scores, self._reviews, self._results = ScoreFile(self.folder.path), {}, None
            version, run = self._stamped_run()
            stamp = (version, self.folder.stamp())
            if self._results is None or self._results[0] != stamp:
                self._results = (stamp, Results(self.id, run, self.folder.attempts()))
                for review in self._reviews.values():
                    self._results[1].take(review)
            for review in self._scores.news():
                self._reviews[review.attempt, review.child] = review
                self._results[1].take(review)
            return self._results[1]

    def save(self, review: Review) -> None:
        with self._lock:
            self._scores.add(review)

    def _stamped_run(self) -> tuple[object, Run]:
        stat = (self.folder.path / "run.json").stat()
        stamp, known = (stat.st_ino, stat.st_mtime_ns, stat.st_size), self._run
        if known is None or known[0] != stamp:
            known = self._run = (stamp, self.folder.run())
        return known


def _results_of(run_id: str, run: Run, attempt: Attempt) -> Iterator[Result]:
    yield Result(run_id, run, attempt, None, attempt)
    for child in attempt.children:
        yield Result(run_id, run, attempt, child.name, child)
