"""The views that add and remove packs, show a pack's tests, and run its tasks."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from comfy_test.errors import TestError
from comfy_test.host.settings.env import value_of
from comfy_test.scenarios import control
from comfy_test.scenarios.app.rendering import render
from comfy_test.scenarios.app.workspace import DoneTask, workspace
from comfy_test.scenarios.model.pack import Pack
from comfy_test.scenarios.model.run import TaskResult
from comfy_test.scenarios.store.pack_folder import read_pack

routes = Blueprint("packs", __name__)


@dataclass(frozen=True)
class Card:
    """One entry of the web app's Packs page: a scenario pack, or the error from reading it."""

    id: str
    folder: str
    pack: Pack | None
    problem: str = ""


def cards() -> list[Card]:
    """Return a card for each added pack. Only scenarios.toml is read, which is fast and runs no code."""
    found = []
    for id, folder in workspace().packs.folders().items():
        try:
            found.append(Card(id, folder, read_pack(Path(folder))))
        except (TestError, OSError) as error:
            found.append(Card(id, folder, None, str(error)))
    return found


@routes.get("/")
def index(problem: str = "") -> str:
    """Show the added packs, and the packs that are not added but have runs."""
    runs, _ = workspace().runs()
    added = workspace().packs.folders()
    return render(
        "packs.html",
        cards=cards(),
        run_counts=Counter(run.pack for run in runs),
        others={run.pack: run.run.catalogue for run in reversed(runs) if run.pack not in added}.values(),
        typed=request.form.get("folder", ""),
        problem=problem,
    )


@routes.post("/")
def add() -> ResponseReturnValue:
    """Add the pack whose folder the form names, and redirect to its tests."""
    try:
        id = workspace().packs.add(request.form["folder"])
    except TestError as error:
        return index(str(error)), 400
    return redirect(url_for(".tests", pack=id), 303)


@routes.post("/packs/<pack>/remove")
def remove(pack: str) -> ResponseReturnValue:
    """Remove a pack from the list."""
    workspace().packs.remove(pack)
    return redirect(url_for(".index"), 303)


@routes.get("/packs/<pack>")
def tests(pack: str) -> str:
    """Show a pack's tests, rubric and flags."""
    catalogue = workspace().packs.load(workspace().pack_folder(pack))
    return render("pack_tests.html", id=pack, folder=catalogue.folder, pack=catalogue.pack, tests=catalogue.tests)


@routes.get("/packs/<pack>/tasks")
def tasks(pack: str) -> str:
    """Show a pack's tasks.

    Only scenarios.toml is read, so that a test file that doesn't load can't stop a user from restoring their library.
    """
    folder = workspace().pack_folder(pack)
    read, done = read_pack(Path(folder)), workspace().last_tasks.get(pack)
    latest = next((run.run.site for run in workspace().runs()[0] if run.pack == pack), None)
    site = request.args.get("site") or latest or value_of("SITE") or read.site
    return render("pack_tasks.html", id=pack, folder=folder, pack=read, site=site, done=done)


@routes.post("/packs/<pack>/tasks")
def run_task(pack: str) -> ResponseReturnValue:
    """Run the task that the form names, and redirect to the page that shows its result."""
    name, site = request.form["task"], request.form.get("site", "").strip()
    result = perform(workspace().pack_folder(pack), name, site)
    workspace().last_tasks[pack] = DoneTask(name, site, f"{datetime.now():%H:%M:%S}", result)
    return redirect(url_for(".tasks", pack=pack, site=site or None), 303)


def perform(folder: str, task: str, site: str) -> TaskResult:
    """Run a pack's task, and return an error as a failed result."""
    try:
        return control.run_task(Path(folder), task, workspace().logs, site=site or None)
    except TestError as error:
        return TaskResult(ok=False, text=str(error))
