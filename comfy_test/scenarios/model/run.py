"""The data types of a stored scenario run. `store/runs.py` says which file holds each of them."""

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
    """Return the key that identifies an attempt within its run."""
    return f"{test}.{number}"


class Selection(Data):
    """The tests to run. A test is selected if any field names it. If all fields are empty, every test is."""

    sections: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()


class Run(Data):
    """The content of run.json: what a run tests, on which site, and with which settings."""

    schema_version: int = Field(default=1, alias="schema")
    id: str
    created: str
    site: str
    """The URL of a ComfyUI, or `lane`."""
    lane: str = "linux-cpu"
    browser: BrowserName
    headed: bool = False
    """Whether the browser shows its window."""
    settings: dict[str, Value]
    label: str
    """The value of the pack's `label` setting, such as the model's name. It may be empty. A fake model's is `fake`."""
    found_fake_model: bool = False
    """Whether setup found that the app uses a fake model that was started by hand."""
    selection: Selection = Selection()
    catalogue: Catalogue
    """The last version of the pack that loaded."""
    copy_name: str = ""
    """That version's folder under `pack/`."""
    facts: dict[str, str] = {}
    remade: dict[str, JsonValue] = {}
    """By test, an item that was lost with an earlier library or lane. It is None until the test makes it again."""
    lane_folders: tuple[str, ...] = ()
    """The output folder of each lane that the run has used."""

    @property
    def is_fake(self) -> bool:
        """Whether a fake model answered in this run."""
        return self.found_fake_model or bool(self.settings.get(FAKE_MODEL))

    @model_validator(mode="after")
    def _label_fake_run(self) -> Run:
        """Label a fake model's run as `fake`. The name that the user typed stays in `settings`."""
        if self.is_fake:
            object.__setattr__(self, "label", FAKE_LABEL)
        return self


class Progress(Data):
    """The content of progress.json: a run's state and its counts so far."""

    schema_version: int = Field(default=1, alias="schema")
    state: State = "starting"
    """The run's state. `interrupted` is never stored: a reader reports it when the supervisor has died."""
    sitting: int = 0
    """The number of supervisors that the run has had. Each resume or redo starts another."""
    doing: str = ""
    """A line for the user: what the run waits for, or the current attempt and its latest step."""
    attempt: str | None = None
    planned: int = 0
    counts: dict[Status, int] = {}
    """The number of finished attempts with each status. Their children are not counted."""
    redoable: int = 0
    reason: str | None = None
    """Why the run could not go on, or could not put the library back."""
    pack_error: str | None = None
    """The error of an edit to the pack that doesn't load."""
    notes: tuple[str, ...] = ()
    """Messages for the user, such as the names of the backups that were kept."""
    lane_failed: bool = False
    """Whether the extension failed to install or load, so that no test ran."""
    container: str | None = None
    """The name of the lane's sidecar container, while it is running."""

    @property
    def done(self) -> int:
        """The number of finished attempts."""
        return sum(self.counts.values())

    @property
    def live(self) -> bool:
        """Whether the run has not ended."""
        return self.state not in ENDED


class RaisedFlag(Data):
    """A flag that was raised during an attempt."""

    name: str
    kind: FlagKind
    detail: str = ""


class Outcome(Data):
    """The result fields that an attempt and a child have in common. The evidence is stored separately."""

    title: str
    status: Status
    reason: str | None = None
    seconds: float = 0
    ai_seconds: float | None = None
    timers: dict[str, float] = {}
    flags: tuple[RaisedFlag, ...] = ()
    rubric: tuple[str, ...] | None = None
    """The criteria that this result is scored on. None stands for all of the pack's."""
    overruled_from: Status | None = None
    """The status that the test gave, if a correction has changed it. attempts.jsonl never has this set."""


class Child(Outcome):
    """The result of a sub-test inside an attempt."""

    name: str
    """The child's id, which is unique within its attempt."""


class Attempt(Outcome):
    """A line of attempts.jsonl. Its status, flags and timers are its own, and not its children's."""

    key: str
    """`<test>.<number>`: unique in its run, and the same after a redo."""
    take: int = 1
    """The number of times that the attempt has run. Each redo adds one."""
    test: str
    number: int
    section: str
    tags: tuple[str, ...] = ()
    started: str
    children: tuple[Child, ...] = ()
    item: JsonValue = None
    """The value that the attempt produced for the tests that need it."""
    lacked: str | None = None
    """If the attempt was skipped because a needed test produced no item, the id of that test."""

    @property
    def statuses(self) -> set[Status]:
        """The statuses of the attempt and of its children."""
        return {self.status, *(child.status for child in self.children)}

    @property
    def redoable(self) -> bool:
        """Whether the attempt has a broken part and no failed part. A redo must not erase a failure."""
        return "broken" in self.statuses and "failed" not in self.statuses


class File(Data):
    """A file that an attempt saved."""

    name: str
    path: str
    """The path relative to the take's folder, with forward slashes."""


class Text(Data):
    """A named text that an attempt captured."""

    name: str
    text: str


class Step(Data):
    """A step that a test logged."""

    seconds: float
    """The time since the attempt started."""
    text: str


class Evidence(Data):
    """Everything that an attempt or a child saved for a person to review."""

    screenshots: tuple[File, ...] = ()
    texts: tuple[Text, ...] = ()
    files: tuple[File, ...] = ()
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()
    trace: str | None = None
    """The traceback of an exception, as pytest formats it."""
    prompt: str = ""
    """A child's own prompt."""
    began: float = 0
    """When a child began, in seconds after the start of its attempt."""


class Record(Data):
    """The content of attempt.json: one attempt with all its evidence."""

    schema_version: int = Field(default=1, alias="schema")
    attempt: Attempt
    prompt: str = ""
    evidence: Evidence = Evidence()
    children: dict[str, Evidence] = {}
    """The evidence of each child, by its name."""
    collected: tuple[File, ...] = ()
    """The files that collectors saved, each named `<collector>/<file>`."""
    video: str | None = None
    playwright_trace: str | None = None


class TaskResult(Data):
    """The result of a task: whether it worked, a text for the user, and optional data."""

    ok: bool
    text: str
    data: JsonValue = None
