"""Works out which attempts a run makes, from its settings and its selection of tests."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.scenarios.model.pack import Catalogue, Pack, Scenario, Value
from comfy_test.scenarios.model.run import Attempt, Selection, key_of

_SWITCH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


@dataclass(frozen=True)
class Slot:
    """One planned attempt: its test, its number, and how many attempts that test has."""

    test: Scenario
    number: int
    of: int

    @property
    def key(self) -> str:
        """The key that identifies the attempt within its run."""
        return key_of(self.test.id, self.number)


def match_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return the known name that matches `name` in any letter case. Raise ConfigError if none does."""
    options = list(known)
    matches = [name] if name in options else [each for each in options if each.casefold() == name.strip().casefold()]
    if not matches:
        raise unknown_name(kind, name, options)
    return matches[0]


def settings_from(pack: Pack, given: Mapping[str, Value]) -> dict[str, Value]:
    """Return each setting's value, from `given` or else its default. A switch may be given as text."""
    declared = pack.every_setting
    values = {name: setting.default for name, setting in declared.items()}
    for key, value in given.items():
        setting, text = declared[name := match_name("setting", key, declared)], str(value).strip()
        if setting.type != "switch":
            values[name] = match_name(name, text, setting.choices) if setting.type == "choice" else text
        elif text.lower() in _SWITCH:
            values[name] = _SWITCH[text.lower()]
        else:
            raise ConfigError(f"The setting '{name}' is a switch. Give it on or off, not '{value}'.")
    return values


def selected(catalogue: Catalogue, selection: Selection, settings: Mapping[str, Value]) -> list[Scenario]:
    """Return the selected tests and all the tests that they need, in running order."""
    tests = catalogue.tests
    ids = {match_name("test", name, (test.id for test in tests)) for name in selection.ids}
    sections = {match_name("section", name, (test.section for test in tests)) for name in selection.sections}
    tags = {match_name("tag", name, (tag for test in tests for tag in test.tags)) for name in selection.tags}
    everything = not (ids or sections or tags)
    named = [test for test in tests if everything or test.id in ids or test.section in sections or tags & {*test.tags}]
    chosen = {test.id for test in named if not test.when or settings.get(test.when)}
    if off := next((test for test in named if test.id not in chosen and (test.id in ids or not chosen)), None):
        raise ConfigError(f"The test '{off.id}' runs only with the setting '{off.when}' on.")
    return with_needs(tests, chosen)


def with_needs(tests: tuple[Scenario, ...], ids: Iterable[str]) -> list[Scenario]:
    """Return the tests with these ids and all the tests that they need, in running order."""
    chosen = set(ids)
    for test in reversed(tests):  # A test needs only earlier ones.
        if test.id in chosen:
            chosen.update(test.needs)
    return [test for test in tests if test.id in chosen]


def slots_of(tests: Iterable[Scenario], label: str) -> list[Slot]:
    """Return the attempts that these tests get in a run with this label."""
    counts = [(test, test.attempts_for(label)) for test in tests]
    return [Slot(test, number, count) for test, count in counts for number in range(1, count + 1)]


def left_of(slots: Iterable[Slot], attempts: Mapping[str, Attempt]) -> list[Slot]:
    """Return the planned attempts that still have to run."""
    due = overdue(attempts.values())
    return [slot for slot in slots if slot.key not in attempts or slot.key in due]


def overdue(attempts: Collection[Attempt]) -> set[str]:
    """Return the keys of attempts that were skipped for an item that now exists, as after an interrupted redo."""
    return _with_the_skipped(set(), attempts)


def to_redo(attempts: Collection[Attempt]) -> set[str]:
    """Return the keys of the broken attempts, and of those skipped for an item that a redo may produce."""
    return _with_the_skipped({attempt.key for attempt in attempts if attempt.redoable}, attempts)


def chosen_to_redo(keys: Iterable[str], attempts: Mapping[str, Attempt]) -> set[str]:
    """Return the keys of the named attempts, and of those that were skipped for an item that a redo may produce."""
    return _with_the_skipped({match_name("attempt", key, attempts) for key in keys}, attempts.values())


def _with_the_skipped(keys: set[str], attempts: Collection[Attempt]) -> set[str]:
    sources = {attempt.test for attempt in attempts if attempt.key in keys or attempt.item is not None}
    for attempt in attempts:
        if attempt.lacked in sources:
            keys.add(attempt.key)
            sources.add(attempt.test)
    return keys
