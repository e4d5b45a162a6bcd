"""The views of the dashboard, its full lists and its exports."""

from __future__ import annotations

from flask import Blueprint, Response, abort, request

from comfy_test.scenarios.app import export
from comfy_test.scenarios.app.figures import Contender, Figures, grouped, ranked, shared_tests, time_against_quality
from comfy_test.scenarios.app.lists import LISTS
from comfy_test.scenarios.app.rendering import paged, render
from comfy_test.scenarios.app.results import Result
from comfy_test.scenarios.app.scope import Scope, scope_asked, setting_of
from comfy_test.scenarios.app.workspace import workspace
from comfy_test.scenarios.model.run import Evidence, Record

routes = Blueprint("dashboard", __name__)

_MOST_ANSWERS = 10


@routes.get("/dashboard")
def index() -> str:
    """Show the dashboard, which compares the selected runs by one setting."""
    scope = (with_fakes := scope_asked()).without_fakes()
    results, choices = scope.results(), scope.choices
    by, contenders = _contenders(scope, results)
    every_test = {result.test: result for result in results if result.judged}
    return render(
        "dashboard/page.html",
        scope=scope,
        choices=choices,
        by=by,
        fakes=len(with_fakes.runs) - len(scope.runs),
        only=request.args.get("run", ""),
        rubric=scope.rubric,
        overall=Figures(results),
        contenders=contenders,
        shared=len(shared_tests(contenders)),
        every_test=every_test,
        excluded=sum(run.corrections.excluded and run not in scope.runs for run in scope.of_pack),
        chart=time_against_quality(contenders),
        sections=dict.fromkeys(result.attempt.section for result in results),
        lists=[(name, listing, listing.pick(results)) for name, listing in LISTS.items()],
    )


@routes.get("/answers")
def answers() -> str:
    """Show the latest answers to one test side by side, with a column for each value of the compared setting."""
    scope, test = scope_asked().without_fakes(), (request.args.get("test", ""), request.args.get("child"))
    results = [result for result in scope.results() if result.test == test and result.judged]
    if not results:
        abort(404, "No attempt of that test has passed or failed.")
    by, contenders = _contenders(scope, results)

    def record_of(result: Result) -> Record:
        return workspace().run(result.run_id).folder.record(result.attempt.key)

    def latest(contender: Contender) -> list[tuple[Result, Evidence]]:
        return [(each, each.evidence_in(record_of(each))) for each in reversed(contender.results[-_MOST_ANSWERS:])]

    last, record = results[-1], record_of(results[-1])
    prompt, columns = last.evidence_in(record).prompt or record.prompt, [(each, latest(each)) for each in contenders]
    return render("dashboard/answers.html", scope=scope, by=by, title=last.title, prompt=prompt, columns=columns)


def _contenders(scope: Scope, results: list[Result]) -> tuple[str, list[Contender]]:
    """Return the setting that the request compares by, and its values with their results, the best first."""
    choices = scope.choices
    by = asked if (asked := request.args.get("by", "")) in choices else next(iter(choices), "")
    # Colours are assigned from all the pack's runs, so that a filter doesn't change them.
    colours = {name: number for number, name in enumerate(choices.get(by, ()))}
    groups = grouped(results, lambda result: setting_of(result.run, by))
    return by, ranked(Contender(name, colours.get(name, 0), own) for name, own in groups.items())


@routes.get("/dashboard/<name>")
def listed(name: str) -> str:
    """Show all the rows of one of the dashboard's lists."""
    listing = LISTS.get(name) or abort(404, "The dashboard has no such list.")
    scope = scope_asked().without_fakes()
    rows = listing.pick(scope.results())
    return render(
        "dashboard/list.html", scope=scope, rubric=scope.rubric, name=name, listing=listing, rows=rows, page=paged(rows)
    )


@routes.get("/scores.<any(csv, json):kind>")
def exported(kind: str) -> Response:
    """Send the selected runs' attempts and scores as a CSV or JSON download."""
    rows = export.rows_of(scope_asked().runs)
    content, mimetype = (
        (export.as_csv(rows), "text/csv") if kind == "csv" else (export.as_json(rows), "application/json")
    )
    return Response(content, mimetype=mimetype, headers={"Content-Disposition": f"attachment; filename=scores.{kind}"})
