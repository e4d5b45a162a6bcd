"""A stored run. `store.py` says where each of these lies."""

from __future__ import annotations

from typing import Literal

from pydantic import Field, JsonValue, model_validator

from comfy_test.model.base import Data
from comfy_test.scenarios.model.pack import FAKE_MODEL, BrowserName, Catalogue, FlagKind, Value

LANE = "lane"
FAKE_LABEL = "fake"
Status = Literal["passed", "failed", "broken", "skipped"]
State = Literal["starting", "waiting", "running", "paused", "ending", "finished", "stopped", "interrupted"]
ENDED: tuple[State, ...] = ("finished", "stopped", "interrupted")


def key_of(test: str, number: int) -> str:
    return f"{test}.{number}"


class Selection(Data):
    """A test is selected if any of the three names it. With none, all are."""

    sections: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()


class Run(Data):
    """run.json."""

    schema_version: int = Field(default=1, alias="schema")
    id: str
    created: str
    site: str
    """An address, or `lane`."""
    lane: str = "linux-cpu"
    browser: BrowserName
    settings: dict[str, Value]
    label: str
    """The value of the pack's `label` setting, such as the model's name. It may be empty. A fake model's is `fake`."""
    found_fake_model: bool = False
    """Setup found that the app asks a fake model that was started by hand."""
    selection: Selection = Selection()
    catalogue: Catalogue
    """The last version of the pack that loaded."""
    copy_name: str = ""
    """That version's folder under `pack/`."""
    facts: dict[str, str] = {}
    remade: dict[str, JsonValue] = {}
    """By test: an item that went with an earlier library or lane. None until the test has made it again."""
    lane_folders: tuple[str, ...] = ()
    """A lane's own folder for each time that the run has had one."""

    @property
    def is_fake(self) -> bool:
        return self.found_fake_model or bool(self.settings.get(FAKE_MODEL))

    @model_validator(mode="after")
    def _booked_to_who_answered(self) -> Run:
        """The name that was typed stays in `settings`."""
        if self.is_fake:
            object.__setattr__(self, "label", FAKE_LABEL)
        return self


class Progress(Data):
    """progress.json."""

    schema_version: int = Field(default=1, alias="schema")
    state: State = "starting"
    """`interrupted` is never stored: it is read where the supervisor has died."""
    sitting: int = 0
    """Counts the supervisors that the run has had."""
    doing: str = ""
    """A line for people: what it waits for, or the attempt and its latest step."""
    attempt: str | None = None
    planned: int = 0
    counts: dict[Status, int] = {}
    """Of finished attempts, without their children."""
    redoable: int = 0
    reason: str | None = None
    """Why the run could not go on, or could not put the library back."""
    pack_error: str | None = None
    """Of an edit that doesn't load."""
    notes: tuple[str, ...] = ()
    """Such as the names of the backups that were kept."""
    lane_failed: bool = False
    """The extension did not install or load, so no test ran."""
    container: str | None = None
    """A lane's sidecar, while it is up."""

    @property
    def done(self) -> int:
        return sum(self.counts.values())

    @property
    def live(self) -> bool:
        return self.state not in ENDED


class RaisedFlag(Data):
    name: str
    kind: FlagKind
    detail: str = ""


class Outcome(Data):
    """What an attempt and a child have in common, less the evidence."""

    title: str
    status: Status
    reason: str | None = None
    seconds: float = 0
    ai_seconds: float | None = None
    timers: dict[str, float] = {}
    flags: tuple[RaisedFlag, ...] = ()


class Child(Outcome):
    name: str
    """Unique within its attempt."""


class Attempt(Outcome):
    """A line of attempts.jsonl. Its status, flags and timers are its own, and not its children's."""

    key: str
    """`<test>.<number>`: unique in its run, and the same after a redo."""
    take: int = 1
    """One more with each redo."""
    test: str
    number: int
    section: str
    tags: tuple[str, ...] = ()
    started: str
    children: tuple[Child, ...] = ()
    item: JsonValue = None
    """What it produced for the tests that need it."""
    lacked: str | None = None
    """The needed test for want of whose item it was skipped."""

    @property
    def statuses(self) -> set[Status]:
        return {self.status, *(child.status for child in self.children)}

    @property
    def redoable(self) -> bool:
        """Not with a failure in it, which another take could wipe out."""
        return "broken" in self.statuses and "failed" not in self.statuses


class File(Data):
    name: str
    path: str
    """From the take's folder, with forward slashes."""


class Text(Data):
    name: str
    text: str


class Step(Data):
    seconds: float
    """From the attempt's start."""
    text: str


class Evidence(Data):
    screenshots: tuple[File, ...] = ()
    texts: tuple[Text, ...] = ()
    files: tuple[File, ...] = ()
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    trace: str | None = None
    """pytest's account of an exception."""


class Record(Data):
    """attempt.json: one attempt in full."""

    schema_version: int = Field(default=1, alias="schema")
    attempt: Attempt
    prompt: str = ""
    evidence: Evidence = Evidence()
    children: dict[str, Evidence] = {}
    """By each child's name."""
    collected: tuple[File, ...] = ()
    """Named `<collector>/<file>`."""
    video: str | None = None


class TaskResult(Data):
    ok: bool
    text: str
    data: JsonValue = None
