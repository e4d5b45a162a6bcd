"""Selects the runs that a page shows from its URL: `?pack=ID`, `&run=ID`, and `&where=SETTING=VALUE`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from flask import request

from comfy_test.scenarios.app.results import Result, ScoredRun
from comfy_test.scenarios.app.workspace import workspace
from comfy_test.scenarios.model.pack import Criterion
from comfy_test.scenarios.model.run import FAKE_LABEL, Run

FACT = "fact:"
"""The prefix that marks a fact's name in the filters, where facts are listed together with settings."""


@dataclass(frozen=True)
class Scope:
    """The pack and the runs that a page's filters select."""

    packs: dict[str, Run]
    """The latest run of each pack that has one."""
    pack: str
    of_pack: list[ScoredRun]
    runs: list[ScoredRun]
    """The runs that match the filters, oldest first. An excluded run is among them only if the filters name it."""
    where: dict[str, str]
    problems: list[str]

    def results(self) -> list[Result]:
        """Return the results of all the selected runs."""
        return [result for run in self.runs for result in run.results().every]

    def without_fakes(self) -> Scope:
        """Return this scope without the fake model's runs, unless the filters select no other runs."""
        return replace(self, runs=[run for run in self.runs if not run.run.is_fake] or self.runs)

    @property
    def rubric(self) -> dict[str, Criterion]:
        """The criteria of all the selected runs. If a criterion changed between runs, its latest range is used."""
        return {name: each for run in self.runs for name, each in run.run.catalogue.pack.rubric.items()}

    @property
    def choices(self) -> dict[str, list[str]]:
        """The values that each setting has had in the pack's runs. The label setting comes first, and facts last."""
        runs = [run.run for run in self.of_pack]
        names = dict.fromkeys(name for run in runs for name in (run.catalogue.pack.label, *run.settings))
        names |= dict.fromkeys(FACT + name for run in runs for name in run.facts)
        return {name: sorted({setting_of(run, name) for run in runs}, key=str.casefold) for name in names}

    @property
    def query(self) -> dict[str, Any]:
        """The URL parameters that select this scope again."""
        return filters() | {"pack": self.pack}


def setting_of(run: Run, name: str) -> str:
    """Return a run's value of a setting or of a fact as text. A switch is `on` or `off`."""
    if name.startswith(FACT):
        return run.facts.get(name.removeprefix(FACT), "")
    value = FAKE_LABEL if run.is_fake and name == run.catalogue.pack.label else run.settings.get(name, "")
    return value if isinstance(value, str) else "on" if value else "off"


def filters() -> dict[str, Any]:
    """Return the request's filter parameters, for a link that selects the same runs."""
    given = {name: list(filter(None, request.args.getlist(name))) for name in ("pack", "run", "where")}
    return {name: values for name, values in given.items() if values}


def scope_asked(pack: str | None = None) -> Scope:
    """Return the scope that the request asks for. If no pack is named, use the pack of the latest run."""
    every, problems = workspace().runs()
    only = request.args.get("run")
    pack = pack or request.args.get("pack") or next((run.pack for run in every if only in (None, "", run.id)), "")
    where = {name: value for name, _, value in (each.partition("=") for each in request.args.getlist("where")) if name}
    of_pack = [run for run in every if run.pack == pack]
    runs = [
        run
        for run in reversed(of_pack)
        if (run.id == only if only else not run.corrections.excluded)
        and all(setting_of(run.run, name) == value for name, value in where.items())
    ]
    return Scope({run.pack: run.run for run in reversed(every)}, pack, of_pack, runs, where, problems)
