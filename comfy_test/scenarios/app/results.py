"""Keeps a run's results and scores in memory, and reloads them when they change on disk."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from threading import Lock
from typing import Any

from comfy_test.scenarios.app.added_packs import pack_id
from comfy_test.scenarios.app.scores import Review, ScoreFile
from comfy_test.scenarios.model.pack import Criterion
from comfy_test.scenarios.model.run import Attempt, Evidence, Outcome, Record, Run
from comfy_test.scenarios.store.corrections import Corrections
from comfy_test.scenarios.store.runs import RunFolder

Name = tuple[str, str | None]
"""An attempt's key or a test's id, with the name of one of its children or None."""


@dataclass(slots=True)
class Result:
    """An attempt or one of its children, with its scores. A child is counted and scored like an attempt."""

    run_id: str
    run: Run
    attempt: Attempt
    child: str | None
    outcome: Outcome
    review: Review | None = None
    shares: dict[str, float] = field(default_factory=dict)
    """Each score scaled from 0 to 1, so that scores with different ranges can be compared."""
    quality: float | None = None
    """The mean of the shares, or None until every criterion that applies has a score."""
    is_scored: bool = False

    def apply_review(self, review: Review) -> None:
        """Store a review, and compute the shares and the quality from its valid scores."""
        given = review.scores if self.judged else {}
        shares = {
            name: (given[name] - each.min) / (each.max - each.min)
            for name, each in self.rubric.items()
            if name in given and each.min <= given[name] <= each.max
        }
        self.review, self.shares = review, shares
        self.is_scored = self.rubric.keys() <= {*shares, *review.not_applicable}
        self.quality = fmean(shares.values()) if shares and self.is_scored else None

    @property
    def rubric(self) -> Mapping[str, Criterion]:
        """The criteria that this result is scored on, by name."""
        every, own = self.run.catalogue.pack.rubric, self.outcome.rubric
        return every if own is None else {name: every[name] for name in own if name in every}

    @property
    def judged(self) -> bool:
        """Whether the result passed or failed. A broken or skipped result says nothing about the model."""
        return self.outcome.status in ("passed", "failed")

    @property
    def redone_since_review(self) -> bool:
        """Whether the scores were given to an earlier take of the attempt."""
        return bool(
            self.review and (self.review.scores or self.review.not_applicable) and self.review.take != self.attempt.take
        )

    @property
    def unreviewed(self) -> bool:
        """Whether the result still needs scores, or needs them confirmed after a redo."""
        return self.judged and bool(self.rubric) and (not self.is_scored or self.redone_since_review)

    @property
    def title(self) -> str:
        """The attempt's title, followed by the child's title for a child."""
        return f"{self.attempt.title} › {self.outcome.title}" if self.child else self.attempt.title

    @property
    def test(self) -> Name:
        """The id of the result's test, and of the child if it is one."""
        return self.attempt.test, self.child

    def evidence_in(self, record: Record) -> Evidence:
        """Return this result's part of its attempt's record."""
        return record.children.get(self.child, Evidence()) if self.child else record.evidence

    @property
    def address(self) -> dict[str, Any]:
        """The URL parameters that identify this result."""
        return {"id": self.run_id, "key": self.attempt.key, "child": self.child}


class Results:
    """A run's results in order, with indexes to find one, score it and find the next unreviewed one quickly."""

    def __init__(self, run_id: str, run: Run, attempts: Mapping[str, Attempt]) -> None:
        self.every = [each for attempt in attempts.values() for each in _results_of(run_id, run, attempt)]
        self.places = {(each.attempt.key, each.child): place for place, each in enumerate(self.every)}
        self._unreviewed = bytearray(each.unreviewed for each in self.every)

    def apply_review(self, review: Review) -> None:
        """Apply a review to the result that it is for, if the run has that result."""
        if (place := self.places.get((review.attempt, review.child))) is not None:
            self.every[place].apply_review(review)
            self._unreviewed[place] = self.every[place].unreviewed

    def unreviewed_from(self, place: int) -> Result | None:
        """Return the first unreviewed result at or after an index, or None if there is none."""
        found = self._unreviewed.find(1, place)
        return self.every[found] if found >= 0 else None

    @property
    def unreviewed(self) -> int:
        """The number of results that still need a review."""
        return self._unreviewed.count(1)


class ScoredRun:
    """A run's folder, with a cache of its run.json, its results and its scores."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.id = folder, folder.id
        self._lock = Lock()
        self._scores = ScoreFile(folder.path)
        self._reviews: dict[Name, Review] = {}
        self._run: tuple[object, Run, Corrections] | None = None
        self._results: tuple[object, Results] | None = None

    @property
    def run(self) -> Run:
        """The current content of run.json, with its corrected label."""
        return self._stamped_run()[1]

    @property
    def corrections(self) -> Corrections:
        """What a person has corrected in this run."""
        return self._stamped_run()[2]

    @property
    def pack(self) -> str:
        """The id of the run's pack."""
        return pack_id(self.run.catalogue.folder)

    def results(self) -> Results:
        """Return the run's results, updated with the attempts and scores that were saved since the last call."""
        with self._lock:
            if self._scores.was_rewritten():
                self._scores, self._reviews, self._results = ScoreFile(self.folder.path), {}, None
            stamp, run, corrections = self._stamped_run()
            if self._results is None or self._results[0] != stamp:
                self._results = (stamp, Results(self.id, run, corrections.attempts(self.folder.attempts())))
                for review in self._reviews.values():
                    self._results[1].apply_review(review)
            for review in self._scores.read_new():
                self._reviews[review.attempt, review.child] = review
                self._results[1].apply_review(review)
            return self._results[1]

    def save(self, review: Review) -> None:
        """Append a review to the run's scores.jsonl."""
        with self._lock:
            self._scores.add(review)

    def _stamped_run(self) -> tuple[object, Run, Corrections]:
        stat = (self.folder.path / "run.json").stat()
        stamp, known = (stat.st_ino, stat.st_mtime_ns, stat.st_size, self.folder.stamp()), self._run
        if known is None or known[0] != stamp:
            corrections = self.folder.corrections()
            known = self._run = (stamp, corrections.run(self.folder.run()), corrections)
        return known


def _results_of(run_id: str, run: Run, attempt: Attempt) -> Iterator[Result]:
    yield Result(run_id, run, attempt, None, attempt)
    for child in attempt.children:
        yield Result(run_id, run, attempt, child.name, child)
