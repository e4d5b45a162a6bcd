"""The messages between the supervisor and a worker, sent as lines of JSON. Both always have the same version."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import JsonValue

from comfy_test.model.base import Data
from comfy_test.scenarios.model.pack import BrowserName, Pack, Value

Verb = Literal[
    "check", "answers", "fake_model", "take", "release", "guard", "unguard", "setup", "teardown", "attempt", "task"
]  # fmt: skip


class WorkerConfig(Data):
    """The first message that a worker receives. The worker replies with the pack's tests."""

    folder: str
    """The version of the pack to load, where the worker sees it."""
    source: str
    """The pack's own folder, from which the library's relative paths start."""
    pack: Pack
    collect: bool
    """Whether to collect the tests. A task needs no tests, so it works even if they don't load."""


class RunState(Data):
    """The state of a run that outlives a worker. It is sent with every call."""

    address: str
    in_lane: bool = False
    ledger_folder: str
    browser: BrowserName
    headed: bool = False
    settings: dict[str, Value]
    run: str = ""
    resumed: bool = False
    facts: dict[str, str] = {}
    fake_model: str | None = None
    extension_names: tuple[str, ...] = ()
    """On the user's site, the lower-case names under which the extension's scripts may be served."""
    secrets: tuple[str, ...] = ()
    """The secrets that the lane was given, which the page must not show."""


class Call(Data):
    """A request from the supervisor to a worker."""

    verb: Verb
    run_state: RunState
    arguments: dict[str, Any] = {}


class AttemptRequest(Data):
    """The arguments of the call that runs one take of one attempt."""

    test: str
    number: int
    of: int
    take: int
    folder: str
    items: dict[str, JsonValue]


class Reply(Data):
    """A message from a worker to the supervisor."""

    kind: Literal["step", "note", "done", "done-and-dying", "misuse", "broken"]
    """Any number of `step` and `note` replies come first. One reply of another kind ends the call."""
    value: Any = None
