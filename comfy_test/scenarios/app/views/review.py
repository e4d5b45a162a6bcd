"""The views that show an attempt's evidence beside the rubric, and save its scores."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from comfy_test.scenarios.app.guard import file_in
from comfy_test.scenarios.app.rendering import render
from comfy_test.scenarios.app.results import Result, Results
from comfy_test.scenarios.app.scope import filters, scope_asked
from comfy_test.scenarios.app.scores import Review
from comfy_test.scenarios.app.workspace import workspace
from comfy_test.scenarios.correcting import VERDICTS
from comfy_test.scenarios.model.run import Record
from comfy_test.scenarios.store.runs import RunFolder

routes = Blueprint("review", __name__)

MOST_COMMENT = 5000
_NOT_APPLICABLE = "n/a"
_MOST_TEXT_BYTES = 100_000


@routes.get("/review")
def first() -> ResponseReturnValue:
    """Redirect to the first unreviewed result of the selected runs, or say that there is none."""
    scope = scope_asked()
    for run in scope.runs:
        if found := run.results().unreviewed_from(0):
            return _go_to(found)
    waiting = {run.pack for run in workspace().runs()[0] if run.results().unreviewed}
    return render(
        "reviewed.html", scope=scope, any_judged=any(each.judged for each in scope.results()), waiting=waiting
    )


@routes.get("/runs/<id>/attempts/<key>")
def attempt(id: str, key: str) -> str:
    """Show the evidence and the scoring form of an attempt or one of its children."""
    scored = workspace().run(id)
    results = scored.results()
    place, record = _place(results, key), scored.folder.record(key)
    result, start = results.every[place], results.places[key, None]
    return render(
        "review.html",
        id=id,
        result=result,
        record=record,
        evidence=result.evidence_in(record),
        texts=dict(_collected_texts(scored.folder, record)),
        earlier=[each for each in scored.folder.takes() if each.key == key][:-1] if result.attempt.take > 1 else [],
        corrections=[each for each in scored.corrections.every if (each.attempt, each.child) == (key, result.child)],
        verdicts=VERDICTS,
        family=results.every[start : start + 1 + len(result.attempt.children)],
        before=results.every[place - 1] if place else None,
        after=results.every[place + 1] if place + 1 < len(results.every) else None,
        place=place + 1,
        total=len(results.every),
        unreviewed=results.unreviewed,
        query=filters(),
        most_comment=MOST_COMMENT,
    )


@routes.get("/runs/<id>/attempts/<key>/next")
def following(id: str, key: str) -> ResponseReturnValue:
    """Redirect to the next unreviewed result.

    It looks later in this run, then in later runs, and then from the start, where the user may have skipped some.
    """
    scored = workspace().run(id)
    results = scored.results()
    if found := results.unreviewed_from(_place(results, key) + 1):
        return _go_to(found)
    scope = scope_asked(scored.pack)
    for run in sorted(scope.runs, key=lambda run: run.id <= id):
        if found := run.results().unreviewed_from(0):
            return _go_to(found)
    return redirect(url_for(".first", **scope.query))


@routes.post("/runs/<id>/attempts/<key>")
def score(id: str, key: str) -> ResponseReturnValue:
    """Save the posted scores and comment, and return how many of the run's results are still unreviewed."""
    scored = workspace().run(id)
    results = scored.results()
    result = results.every[_place(results, key)]
    if request.form.get("take", type=int) != result.attempt.take:
        abort(409, "This attempt has been redone since the page was opened. Load the page again.")
    if not result.judged:
        abort(409, f"A {result.outcome.status} attempt says nothing about the model, and can't be scored.")
    if len(comment := request.form.get("comment", "").replace("\r\n", "\n")) > MOST_COMMENT:
        abort(400, f"A comment may have at most {MOST_COMMENT} characters.")
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    scores, take = _scores(result), result.attempt.take
    review = Review(attempt=key, child=result.child, take=take, scores=scores, comment=comment, saved=now)
    left_out = tuple(name for name in result.rubric if request.form.get(f"score.{name}") == _NOT_APPLICABLE)
    scored.save(review.model_copy(update={"not_applicable": left_out}))
    return {"unreviewed": scored.results().unreviewed}


def _collected_texts(folder: RunFolder, record: Record) -> Iterator[tuple[str, str]]:
    """Yield the name and the start of each text file that a collector saved, such as a log of AI calls."""
    files = RunFolder(folder.path.resolve()).files_of(record.attempt.key, record.attempt.take)
    for each in [each for each in record.collected if each.path.endswith((".md", ".txt"))][:5]:
        with suppress(HTTPException, OSError), file_in(files, each.path).open("rb") as file:
            yield each.name, file.read(_MOST_TEXT_BYTES).decode(errors="replace")


def _scores(result: Result) -> dict[str, int]:
    scores = {}
    for name, criterion in result.rubric.items():
        if (given := request.form.get(f"score.{name}")) in (None, _NOT_APPLICABLE):
            continue
        if given not in map(str, range(criterion.min, criterion.max + 1)):
            abort(400, f"The score '{name}' is a whole number from {criterion.min} to {criterion.max}.")
        scores[name] = int(given)
    return scores


def _place(results: Results, key: str) -> int:
    place = results.places.get((key, request.args.get("child")))
    return abort(404, "The run has no such attempt.") if place is None else place


def _go_to(result: Result) -> ResponseReturnValue:
    return redirect(url_for(".attempt", **filters() | result.address))
