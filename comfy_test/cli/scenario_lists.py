"""What `comfy-test scenario list` prints."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from rich.table import Table

from comfy_test.cli.scenario_view import counts_of
from comfy_test.cli.text import console_on, inert
from comfy_test.scenarios.model.pack import Catalogue, Scenario, Setting
from comfy_test.scenarios.store import runs_in
from comfy_test.scenarios.summary import as_json

_WIDE_ENOUGH = 400


def list_pack(catalogue: Catalogue, in_json: bool) -> None:
    pack, tests = catalogue.pack, catalogue.tests
    if in_json:
        whole = pack.model_copy(update={"settings": pack.every_setting, "tasks": pack.every_task})
        print(json.dumps(catalogue.model_copy(update={"pack": whole}).model_dump(mode="json"), indent=2))
        return
    _print(("Section", "Test", "Title", "Attempts", ""), ((t.section, t.id, t.title, *_about(t)) for t in tests))
    _print(("Setting", "Default", "Takes", ""), ((name, *_takes(s), s.title) for name, s in pack.every_setting.items()))
    _print(("Task", ""), ((name, task.title) for name, task in pack.every_task.items()))


def list_runs(logs: Path, in_json: bool) -> None:
    runs = [as_json(run, with_attempts=False) for run in runs_in(logs)]
    if in_json:
        print(json.dumps(runs, indent=2))
    elif runs:
        rows = ((r["id"], r["label"], r["site"], r["state"], counts_of(r["counts"], r["planned"])) for r in runs)
        _print(("Run", "Label", "Site", "State", "Attempts"), rows)
    else:
        print(f"There is no scenario run in {logs}. To list a pack's tests, name the pack.")


def _about(test: Scenario) -> tuple[str, str]:
    others = [f"{count} for {label}" for label, count in test.attempts.items() if label != "default"]
    more = [*test.tags, *(f"needs {need}" for need in test.needs), *([f"when {test.when}"] if test.when else [])]
    return ", ".join([str(test.attempts_for("default")), *others]), ", ".join(more)


def _takes(setting: Setting) -> tuple[str, str]:
    if setting.type == "switch":
        return "on" if setting.default else "off", "on, off"
    return str(setting.default), ", ".join(setting.choices) or "text"


def _print(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    console, table = console_on(sys.stdout), Table(*headings, box=None, pad_edge=False)
    if not console.is_terminal:
        console.width = _WIDE_ENOUGH
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(inert, row))
    if table.rows:
        console.print(table, "")
