"""Turns the items that pytest collected into a pack's tests, in running order."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytest
from pydantic import ValidationError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.scenarios.model.pack import Pack, Scenario
from comfy_test.scenarios.store.disk import slug


def scenarios_of(items: Iterable[pytest.Item], pack: Pack) -> list[Scenario]:
    """Return the pack's tests with their metadata, in running order. Raise ConfigError if any is not valid."""
    functions = [item for item in items if isinstance(item, pytest.Function)]
    beside = {file: _json_beside(file, functions) for file in {item.path for item in functions}}
    tests: dict[str, Scenario] = {}
    for item in functions:
        test = _scenario(item, beside[item.path].get(item.originalname, {}))
        if duplicate := tests.get(test.id.casefold()):
            raise ConfigError(f"{duplicate.node} and {test.node} both have the id '{test.id}'. Give one another.")
        switches = [name for name, setting in pack.every_setting.items() if setting.type == "switch"]
        if test.when and test.when not in switches:
            raise ConfigError(f"{test.node}: {unknown_name('switch', test.when, switches)}")
        rubrics = (test.rubric, *(child.rubric for child in test.children.values()))
        for name in (name for rubric in rubrics for name in rubric or ()):
            if name not in pack.rubric:
                raise ConfigError(f"{test.node}: {unknown_name('criterion', name, pack.rubric)}")
        tests[test.id.casefold()] = test
    if not tests:
        raise ConfigError("The pack has no test. pytest looks for `def test_...` in files named test_*.py.")
    return _in_order({test.id: test for test in tests.values()})


def _scenario(item: pytest.Function, from_file: dict[str, Any]) -> Scenario:
    name = item.originalname.removeprefix("test").strip("_")
    given: dict[str, Any] = {
        "id": name.replace("_", "-"),
        "title": (inspect.getdoc(item.function) or name.replace("_", " ").capitalize()).splitlines()[0],
        "section": re.sub(r"^test_(\d+_)?|_test$", "", item.path.stem).replace("_", "-"),
        **from_file,
    }
    for mark in reversed(list(item.iter_markers("scenario"))):
        if mark.args:
            raise ConfigError(f"{item.nodeid}: the `scenario` mark takes only keywords, such as id=...")
        given |= mark.kwargs
    if variant := getattr(item, "callspec", None):
        given |= {"id": f"{given['id']}-{slug(variant.id)}", "title": f"{given['title']} ({variant.id})"}
    if inspect.iscoroutinefunction(item.function):
        raise ConfigError(f"{item.nodeid} is async. Scenarios use Playwright's sync API.")
    try:
        return Scenario.model_validate(given | {"node": item.nodeid})
    except ConfigError as error:
        raise ConfigError(f"{item.nodeid}: {error}") from None
    except ValidationError as error:
        fault = error.errors()[0]
        wanted = "Use letters, digits, - and _" if fault["loc"] == ("id",) else fault["msg"]
        raise ConfigError(f"{item.nodeid}: {fault['loc'][0]} = {fault['input']!r:.80}. {wanted}.") from None


def _json_beside(file: Path, items: list[pytest.Function]) -> dict[str, dict[str, Any]]:
    """Return the metadata in the JSON file beside a test file, by function name."""
    beside = file.with_suffix(".json")
    try:
        entries = json.loads(beside.read_bytes()) if beside.exists() else {}
    except ValueError as error:
        raise ConfigError(f"{beside.name} is not JSON: {error}.") from None
    if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
        raise ConfigError(f"{beside.name} should hold an object for each test, under its function's name.")
    names = {item.originalname for item in items if item.path == file}
    if strays := sorted(entries.keys() - names):
        raise ConfigError(f"{beside.name}: {unknown_name('test function', strays[0], names)}")
    return entries


def _in_order(tests: dict[str, Scenario]) -> list[Scenario]:
    """Return the tests in the order that they are written, but with each one after the tests that it needs."""
    ordered: dict[str, Scenario] = {}

    def place(test: Scenario, within: tuple[str, ...]) -> None:
        if test.id in within:
            raise ConfigError(f"These tests need each other: {' needs '.join([*within, test.id])}.")
        for need in test.needs:
            if need not in tests:
                raise ConfigError(f"{test.node}: {unknown_name('needed test', need, tests)}")
            if need not in ordered:
                place(tests[need], (*within, test.id))
        ordered.setdefault(test.id, test)

    for test in tests.values():
        place(test, ())
    return list(ordered.values())
