"""The views of the form that starts a run, with its settings and its choice of tests."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from comfy_test.errors import ConfigError, TestError
from comfy_test.host.settings.env import value_of
from comfy_test.scenarios import control, plan
from comfy_test.scenarios.app.rendering import render
from comfy_test.scenarios.app.views.packs import cards
from comfy_test.scenarios.app.workspace import workspace
from comfy_test.scenarios.model.pack import BrowserName, Catalogue, Value
from comfy_test.scenarios.model.run import Selection

routes = Blueprint("new_run", __name__)

_BROWSERS: dict[str, BrowserName] = {name: name for name in get_args(BrowserName)}


@dataclass(frozen=True)
class FormValues:
    """The values in the new-run form."""

    settings: Mapping[str, Value]
    ticked: frozenset[str]
    site: str
    browser: BrowserName | None

    def selection(self, catalogue: Catalogue) -> Selection:
        """Return the selection of the ticked tests. A test whose switch is off is left out, even if it is ticked."""
        possible = [test.id for test in catalogue.tests if not test.when or self.settings.get(test.when)]
        if not (ids := tuple(id for id in possible if id in self.ticked)):
            raise ConfigError("No test is selected. Tick at least one.")
        return Selection() if len(ids) == len(possible) else Selection(ids=ids)


@routes.get("/new")
def choose() -> ResponseReturnValue:
    """Ask which pack to run, or go straight to the form if only one pack is added."""
    if len(added := cards()) == 1:
        return redirect(url_for(".form", pack=added[0].id))
    return render("choose_pack.html", cards=added)


@routes.get("/packs/<pack>/new")
def form(pack: str) -> str:
    """Show the new-run form. `?like=RUN` fills it with the values of that run."""
    catalogue = _catalogue(pack)
    settings, ticked = plan.settings_from(catalogue.pack, {}), frozenset(test.id for test in catalogue.tests)
    if not (like := request.args.get("like")):
        last = next((run.run.site for run in workspace().runs()[0] if run.pack == pack), catalogue.pack.site)
        return _page(pack, catalogue, FormValues(settings, ticked, value_of("SITE") or last, None))
    run = workspace().run(like).run
    if run.selection != Selection():
        ticked = frozenset(test.id for test in plan.selected(run.catalogue, run.selection, run.settings))
    return _page(pack, catalogue, FormValues(settings | run.settings, ticked, run.site, run.browser))


@routes.post("/packs/<pack>/preview")
def preview(pack: str) -> ResponseReturnValue:
    """Return the number of attempts that each test would get. An incomplete form gives a message, not an error."""
    catalogue = _catalogue(pack)
    filled = _posted(catalogue)
    try:
        settings = plan.settings_from(catalogue.pack, filled.settings)
        tests = plan.selected(catalogue, filled.selection(catalogue), settings)
    except ConfigError as error:
        return {"attempts": {}, "problem": str(error)}
    return {"attempts": {test.id: test.attempts_for(str(settings.get(catalogue.pack.label, ""))) for test in tests}}


@routes.post("/packs/<pack>/new")
def start(pack: str) -> ResponseReturnValue:
    """Create and start a run from the form, or show the form again with the error."""
    catalogue = _catalogue(pack)
    filled = _posted(catalogue)
    try:
        run = control.create(
            Path(catalogue.folder),
            workspace().logs,
            settings=filled.settings,
            selection=filled.selection(catalogue),
            site=filled.site or None,
            browser=filled.browser,
        )
        control.start(run)
    except TestError as error:
        return _page(pack, catalogue, filled, str(error)), 400
    return redirect(url_for("runs.one", id=run.id), 303)


def _catalogue(pack: str) -> Catalogue:
    return workspace().packs.load(workspace().pack_folder(pack))


def _posted(catalogue: Catalogue) -> FormValues:
    sent = request.form
    settings: dict[str, Value] = {
        name: f"set.{name}" in sent if setting.type == "switch" else sent.get(f"set.{name}", setting.default)
        for name, setting in catalogue.pack.every_setting.items()
    }
    if (browser := sent.get("browser", "")) and browser not in _BROWSERS:
        abort(400, f"The browser is one of: {', '.join(_BROWSERS)}.")
    return FormValues(settings, frozenset(sent.getlist("test")), sent.get("site", "").strip(), _BROWSERS.get(browser))


def _page(pack: str, catalogue: Catalogue, filled: FormValues, problem: str = "") -> str:
    earlier = [run.run for run in workspace().runs()[0] if run.pack == pack]
    return render(
        "new_run.html",
        id=pack,
        folder=catalogue.folder,
        pack=catalogue.pack,
        tests=catalogue.tests,
        tags=sorted({tag for test in catalogue.tests for tag in test.tags}),
        labels=sorted({run.label for run in earlier if run.label}),
        sites=dict.fromkeys((catalogue.pack.site, "lane", *(run.site for run in earlier))),
        browsers=_BROWSERS,
        filled=filled,
        problem=problem,
    )
