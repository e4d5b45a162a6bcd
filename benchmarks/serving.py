"""What the web app's dashboard, and moving to the next review, cost as attempts pile up.

Usage: scripts/benchmark-serve [SMALL LARGE]
"""

from __future__ import annotations

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from random import Random
from statistics import median

from flask.testing import FlaskClient

from comfy_test.scenarios.app.scores import Review
from comfy_test.scenarios.app.server import create_app
from comfy_test.scenarios.model.pack import Catalogue, Criterion, Pack
from comfy_test.scenarios.model.run import Attempt, Evidence, Progress, RaisedFlag, Record, Run, Text
from comfy_test.scenarios.store.runs import RunFolder

TESTS, MODELS, ROUNDS = 25, 4, 15
RUBRIC = {name: Criterion() for name in ("fit", "craft", "naming")}
CATALOGUE = Catalogue(folder="/packs/bench", pack=Pack(title="Bench", rubric=RUBRIC), tests=())


def write_run(logs: Path, number: int, size: int) -> None:
    """One attempt in ten fails, one in twenty breaks, and half are scored."""
    folder, chance, label = RunFolder(logs / "scenarios" / f"run-{number:04}"), Random(number), f"m{number % MODELS}"
    common = {"created": "2026-01-02T03:04", "site": "lane", "browser": "chromium", "settings": {"model": label}}
    folder.save_run(Run.model_validate({"id": folder.id, "label": label, "catalogue": CATALOGUE, **common}))
    folder.save_progress(Progress(state="finished"))
    with (folder.path / "attempts.jsonl").open("w") as index, (folder.path / "scores.jsonl").open("w") as scores:
        for test, repeat in product(range(TESTS), range(1, size // TESTS + 1)):
            luck, seconds = chance.random(), chance.uniform(1, 60)
            attempt = Attempt(
                key=f"t{test}.{repeat}",
                test=f"t{test}",
                number=repeat,
                title=f"Test {test}",
                section=f"Section {test % 5}",
                started="",
                status="failed" if luck < 0.1 else "broken" if luck < 0.15 else "passed",
                flags=(RaisedFlag(name="model-loop", kind="finding"),) if luck < 0.1 else (),
                ai_seconds=seconds,
                timers={"plan": seconds / 3, "build": seconds * 2 / 3},
            )
            print(attempt.model_dump_json(), file=index)
            record = Record(attempt=attempt, evidence=Evidence(texts=(Text(name="Answer", text="word " * 400),)))
            (own := folder.path / "attempts" / attempt.key).mkdir(parents=True)
            (own / "attempt.json").write_text(record.model_dump_json(), "utf-8")
            if repeat % 2:
                given = {name: chance.randint(1, 5) for name in RUBRIC}
                print(Review(attempt=attempt.key, scores=given).model_dump_json(), file=scores)


class Subject:
    def __init__(self, logs: Path, runs: int, size: int) -> None:
        for number in range(runs):
            write_run(logs, number, size // runs)
        self._logs = logs
        self._client = self._started()
        self._under_review = self._client.get("/review").location

    def first_dashboard(self) -> None:
        assert "Leaderboard" in self._started().get("/dashboard").text

    def dashboard(self) -> None:
        assert "Leaderboard" in self._client.get("/dashboard").text

    def next_review(self) -> None:
        """Saves three scores, finds the next attempt and renders it."""
        form = {"take": "1", **{f"score.{name}": "3" for name in RUBRIC}}
        assert self._client.post(self._under_review, data=form).status_code == 200
        self._under_review = self._client.get(f"{self._under_review}/next").location
        assert "Next unreviewed" in self._client.get(self._under_review).text

    def _started(self) -> FlaskClient:
        return create_app(self._logs, self._logs / "packs.json").test_client()


def milliseconds(act: Callable[[Subject], None], subjects: list[Subject]) -> list[float]:
    """The median for each. They take turns, after a warm-up."""
    times: list[list[float]] = [[] for _ in subjects]
    for _, (subject, own) in product(range(ROUNDS + 1), zip(subjects, times, strict=True)):
        began = time.perf_counter()
        act(subject)
        own.append(1000 * (time.perf_counter() - began))
    return [median(own[1:]) for own in times]


def main(sizes: list[int]) -> None:
    print(f"{'':46}{sizes[0]:>10,}{sizes[1]:>10,}  Ratio")
    for shape, counts in {"In 4 runs": [4, 4], "In runs of 100": [size // 100 for size in sizes]}.items():
        with tempfile.TemporaryDirectory() as scratch:
            subjects = [Subject(Path(scratch, str(size)), runs, size) for runs, size in zip(counts, sizes, strict=True)]
            for act in (Subject.first_dashboard, Subject.dashboard, Subject.next_review):
                small, large = milliseconds(act, subjects)
                print(
                    f"{shape:18}{act.__name__.replace('_', ' '):28}{small:7.1f} ms{large:7.1f} ms{large / small:7.2f}"
                )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1000, 10000])
