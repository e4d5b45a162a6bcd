"""The data types for scenarios.toml, and for the tests that pytest finds beside it."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.model.base import Data
from comfy_test.model.config import Names, Table

PACK_FILE = "scenarios.toml"
PACK_SCHEMA = 1
CHANGES_LIBRARY = "changes-library"
RESET, PUT_BACK, FAKE_MODEL = "reset", "putBack", "fakeModel"
MOST_ATTEMPTS = 10_000

Value = bool | str
BrowserName = Literal["chromium", "firefox"]
FlagKind = Literal["finding", "robot", "note"]
Name = Annotated[str, StringConstraints(pattern=r"^\w([\w.-]{0,78}\w)?$")]
"""A name that is valid as a file name on any system."""
Count = Annotated[int, Field(ge=1, le=MOST_ATTEMPTS, strict=True)]
Folded = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def _hook(text: str) -> str:
    module, _, function = text.strip().partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), function)):
        raise ConfigError(f"'{text}' names no function. Write module:function, such as hooks:setup for hooks.py.")
    return text.strip()


Hook = Annotated[str, AfterValidator(_hook)]


class Setting(Table):
    """A setting that the user chooses for each run: a choice, a switch or a text."""

    type: Annotated[Literal["choice", "switch", "text"], Folded]
    title: str = ""
    help: str = ""
    choices: Names = ()
    default: Value = ""

    @model_validator(mode="after")
    def _fitting_default(self) -> Setting:
        if self.type == "choice" and not self.choices:
            raise ConfigError("A setting of type 'choice' needs `choices`.")
        if "default" not in self.model_fields_set:
            usual: Value = self.choices[0] if self.type == "choice" else "" if self.type == "text" else False
            object.__setattr__(self, "default", usual)
        if isinstance(self.default, bool) != (self.type == "switch"):
            raise ConfigError(f"A {self.type} can't have the default {self.default!r}. Only a switch is true or false.")
        if self.type == "choice" and self.default not in self.choices:
            raise unknown_name("default", str(self.default), self.choices)
        return self


class Flag(Table):
    """A kind of event that a test can raise. A finding fails the attempt, a robot flag breaks it, a note is shown."""

    kind: Annotated[FlagKind, Folded]
    help: str = ""


class Criterion(Table):
    """One score of the rubric: a whole number from `min` to `max`, where more is better."""

    title: str = ""
    help: str = ""
    min: int = 1
    max: int = 5

    @model_validator(mode="after")
    def _one_key_each(self) -> Criterion:
        if not 0 <= self.min < self.max <= 9:
            raise ConfigError(f"A score from {self.min} to {self.max} can't be typed as one digit. Stay within 0 to 9.")
        return self


class Task(Table):
    """An action that the user can run on a site, apart from the tests."""

    run: Hook | None = None
    """The hook that runs the task, or None for a built-in task."""
    title: str = ""
    help: str = ""


class Library(Table):
    """The [library] table, which says how to back up the user's data that scenarios change."""

    hooks: Annotated[str, StringConstraints(pattern=r"^\w+(\.\w+)*$")] | None = None
    """A module that calls the app's own backup API."""
    folders: dict[Name, str] = {}
    settings_files: Names = ()
    known: str | None = None
    """The path of the known library, which the `reset` setting loads."""

    @model_validator(mode="after")
    def _one_kind(self) -> Library:
        if bool(self.hooks) == bool(self.folders):
            raise ConfigError("[library] takes either `hooks` or `folders`.")
        return self


BUILT_IN_FLAGS = {
    "assertion": Flag(kind="finding", help="An assertion did not hold."),
    "stalled": Flag(kind="finding", help="A streamed answer stopped before its end, or never ended."),
    "page-error": Flag(kind="finding", help="One of the extension's scripts threw an error that it did not catch."),
    "site-down": Flag(kind="robot", help="The site stopped answering."),
    "timeout": Flag(kind="robot", help="A Playwright wait timed out, or the attempt ran out of time."),
    "test-error": Flag(kind="robot", help="The test raised an exception, or its process ended."),
    "undeclared-flag": Flag(kind="robot", help="The test raised a flag that the pack doesn't declare."),
}
BUILT_IN_TASKS = {
    "put-back": Task(title="Put my library back", help="Restores your library and settings, after a backup."),
    "load-known": Task(title="Load the known library", help="Your library is backed up first; put-back restores it."),
    "back-up": Task(title="Back up now", help="A pinned backup of the library that is live."),
    "report": Task(title="Report", help="The library's contents, whose it is, the backups and the settings."),
    "put-settings-back": Task(title="Put the settings back", help="The library stays as it is."),
    "clean-up": Task(title="Clean up the pack's backups", help="Keeps your backups, and any only copy of data."),
}


class Pack(Table):
    """The content of scenarios.toml."""

    schema_version: int = Field(default=PACK_SCHEMA, alias="schema")
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    extends: str | None = None
    """The folder of a scenario pack from which this pack inherits the settings and all files but the tests."""
    site: str = "lane"
    browser: Annotated[BrowserName, Folded] = "chromium"
    width: int = Field(default=1600, ge=200, le=7680)
    height: int = Field(default=960, ge=200, le=4320)
    color_scheme: Annotated[Literal["dark", "light"], Folded] = "dark"
    step_seconds: float = Field(default=30, gt=0)
    """How long Playwright waits for one thing."""
    attempt_minutes: float = Field(default=30, gt=0)
    label: str = "model"
    """The setting that labels a run and picks each test's number of attempts."""
    fake_model: bool | None = None
    """The default of the `fakeModel` switch. None leaves the switch out."""
    setup: Hook | None = None
    teardown: Hook | None = None
    settings: dict[Name, Setting] = {}
    flags: dict[Name, Flag] = {}
    rubric: dict[Name, Criterion] = {}
    tasks: dict[Name, Task] = {}
    collectors: dict[Name, Hook] = {}
    library: Library | None = None

    @model_validator(mode="after")
    def _apart_from_what_is_built_in(self) -> Pack:
        for name, task in self.tasks.items():
            if name in BUILT_IN_TASKS:
                raise ConfigError(f"The task '{name}' is built in. Give yours another name.")
            if not task.run:
                raise ConfigError(f"tasks.{name} lacks the key 'run'.")
        for name in (RESET, PUT_BACK, FAKE_MODEL):
            if name in self.settings and self.settings[name].type != "switch":
                raise ConfigError(f"The setting '{name}' is built in, and can only be a switch.")
        return self

    @property
    def every_setting(self) -> dict[str, Setting]:
        """The pack's own settings, and the built-in switches that apply to it."""
        switches = {
            FAKE_MODEL: (self.fake_model is not None, bool(self.fake_model), "Start a fake model"),
            RESET: (bool(self.library and self.library.known), False, "Load the known library first"),
            PUT_BACK: (bool(self.library), True, "Put my library back at the end"),
        }
        return self.settings | {
            name: Setting(type="switch", default=default, title=title)
            for name, (applies, default, title) in switches.items()
            if applies and name not in self.settings
        }

    @property
    def every_flag(self) -> dict[str, Flag]:
        """The built-in flags and the pack's own flags."""
        return BUILT_IN_FLAGS | self.flags

    @property
    def every_task(self) -> dict[str, Task]:
        """The built-in tasks that apply to the pack, and its own tasks."""
        known = bool(self.library and self.library.known)
        built_in = {name: task for name, task in BUILT_IN_TASKS.items() if known or name != "load-known"}
        return (built_in if self.library else {}) | self.tasks


def _per_label(value: Any) -> Any:
    return value if isinstance(value, dict) else {"default": value}


class ChildMetadata(Table):
    """The metadata of a sub-test, which `attempt.child` starts by its id."""

    title: str = ""
    prompt: str = ""
    rubric: Names | None = None


class Metadata(Table):
    """A test's metadata, from `pytest.mark.scenario` or from the JSON file beside the test's file."""

    id: Name
    title: str
    section: str
    tags: Names = ()
    prompt: str = ""
    attempts: Annotated[dict[str, Count], BeforeValidator(_per_label)] = {}
    """The number of attempts, by the run's label or else under `default`."""
    needs: Names = ()
    when: str | None = None
    """The name of a switch. If that switch is off, the test is left out."""
    rubric: Names | None = None
    """The criteria of the pack's rubric that this test is scored on. None stands for all of them."""
    children: dict[str, ChildMetadata] = {}

    def attempts_for(self, label: str) -> int:
        """Return the number of attempts that the test gets in a run with this label."""
        counts = {name.casefold(): count for name, count in self.attempts.items()}
        return counts.get(label.casefold(), counts.get("default", 1))


class Scenario(Metadata):
    """A test that pytest has collected, with its metadata."""

    node: str
    """The test's pytest node id: `file.py::function`."""


class Catalogue(Data):
    """A pack that has loaded, with its tests."""

    folder: str
    """The folder that holds scenarios.toml."""
    pack: Pack
    tests: tuple[Scenario, ...]
    """The tests, in the order that they run."""

    def test(self, id: str) -> Scenario | None:
        """Return the test that has this id, or None."""
        return next((test for test in self.tests if test.id == id), None)
