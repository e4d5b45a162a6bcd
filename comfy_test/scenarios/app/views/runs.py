"""The views of the list of runs, and of one run's live progress and controls."""

from __future__ import annotations

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from comfy_test.errors import TestError
from comfy_test.scenarios import control, correcting
from comfy_test.scenarios.app.figures import Figures
from comfy_test.scenarios.app.guard import file_in, send_inert
from comfy_test.scenarios.app.rendering import paged, render
from comfy_test.scenarios.app.scope import setting_of
from comfy_test.scenarios.app.views.packs import perform
from comfy_test.scenarios.app.workspace import workspace
from comfy_test.scenarios.model.run import TaskResult
from comfy_test.scenarios.store.runs import RunFolder

routes = Blueprint("runs", __name__)

_ACTIONS = {"pause": control.pause, "stop": control.stop, "resume": control.resume, "redo": control.redo}


@routes.get("/runs")
def index() -> str:
    """Show the scenario runs, newest first."""
    runs, problems = workspace().runs()
    page, rows = paged(runs), []
    for run in page.rows:
        try:
            rows.append((run, run.folder.progress(), Figures(run.results().every)))
        except TestError as error:
            problems.append(f"The run {run.id} is left out. {error}")
    return render("runs.html", page=page, rows=rows, problems=problems, logs=workspace().logs)


@routes.get("/runs/<id>")
def one(id: str, answer: TaskResult | None = None) -> str:
    """Show a run's progress, controls and attempts. `answer` is the result of an action to show with them."""
    scored = workspace().run(id)
    progress = scored.folder.progress()  # It is read first, so that a run that has ended shows all its results.
    run, results, logs = scored.run, scored.results().every, workspace().logs
    lanes = [scored.folder.path / folder / "index.html" for folder in run.lane_folders]
    titles = {name: setting.title for name, setting in run.catalogue.pack.every_setting.items()}
    return render(
        "run.html",
        id=id,
        run=run,
        pack=scored.pack,
        added=scored.pack in workspace().packs.folders(),
        settings={titles.get(name) or name: setting_of(run, name) for name in run.settings},
        corrections=scored.corrections,
        progress=progress,
        wish=scored.folder.wish() if progress.live else "",
        figures=Figures(results),
        page=paged(results),
        reports=[page.relative_to(logs).as_posix() for page in lanes if page.is_relative_to(logs) and page.is_file()],
        has_log=scored.folder.log.is_file() and scored.folder.log.stat().st_size > 0,
        answer=answer,
    )


@routes.post("/runs/<id>")
def act(id: str) -> ResponseReturnValue:
    """Pause, stop, resume or redo a run, or put the user's library back."""
    scored, action = workspace().run(id), request.form["action"]
    if action == "put-back":
        result = perform(scored.run.catalogue.folder, action, scored.run.site)
        return one(id, result), 200 if result.ok else 400
    try:
        (_ACTIONS.get(action) or abort(400, "A run can be paused, stopped, resumed or redone."))(scored.folder)
    except TestError as error:
        return one(id, TaskResult(ok=False, text=str(error))), 400
    return redirect(url_for(".one", id=id), 303)


@routes.post("/runs/<id>/corrections")
def correct(id: str) -> ResponseReturnValue:
    """Exclude, include or relabel a run, or overrule or redo one of its attempts."""
    folder, form = workspace().run(id).folder, request.form
    note, key, child = form.get("note", ""), form.get("key", ""), form.get("child") or None
    match form["action"]:
        case "exclude" | "include" as action:
            correcting.exclude(folder, action == "exclude", note)
        case "relabel":
            correcting.relabel(folder, form["label"], note)
        case "redo":
            control.redo(folder, [key])
        case "overrule":
            correcting.overrule(folder, key, child, form["verdict"], note)
            return redirect(url_for("review.attempt", id=id, key=key, child=child), 303)
        case _:
            abort(400, "A run can be excluded, included or relabelled, and an attempt overruled or redone.")
    return redirect(url_for(".one", id=id), 303)


@routes.route("/runs/<id>/delete", methods=["GET", "POST"])
def delete(id: str) -> ResponseReturnValue:
    """Ask whether to delete a run, and delete it when the answer is posted."""
    scored = workspace().run(id)
    if request.method != "POST":
        return render("delete_run.html", id=id, run=scored.run, attempts=len(scored.folder.attempts()))
    correcting.delete(scored.folder)
    return redirect(url_for(".index"), 303)


@routes.get("/runs/<id>/log")
def log(id: str) -> ResponseReturnValue:
    """Send the log of the run's supervisor."""
    folder = workspace().run(id).folder
    return send_inert(file_in(folder.path.resolve(), folder.log.name))


@routes.get("/runs/<id>/files/<key>/<int:take>/<path:path>")
def evidence(id: str, key: str, take: int, path: str) -> ResponseReturnValue:
    """Send a file that one take of an attempt saved."""
    scored = workspace().run(id)
    if (key, None) not in scored.results().places:
        abort(404, "The run has no such attempt.")
    # The user may have linked the run from another disk. A link inside the run's folder is not trusted.
    return send_inert(file_in(RunFolder(scored.folder.path.resolve()).files_of(key, take), path))
