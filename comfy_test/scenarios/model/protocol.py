"""What the supervisor and a worker say to each other, as lines of JSON. Both are always of one version."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import JsonValue

from comfy_test.model.base import Data
from comfy_test.scenarios.model.pack import BrowserName, Pack, Value

Verb = Literal[
    "check", "answers", "fake_model", "take", "give_back", "guard", "unguard", "setup", "teardown", "attempt", "task"
]  # fmt: skip


class WorkerConfig(Data):
    """A worker's first line. It answers with the tests."""

    folder: str
    """The version of the pack to load, where the worker sees it."""
    source: str
    """The pack's own folder, from which the library's relative paths start."""
    pack: Pack
    collect: bool
    """A task needs no test, so it works while they don't load."""


class RunState(Data):
    """All that outlives a worker."""

    address: str
    in_lane: bool = False
    ledger_folder: str
    browser: BrowserName
    settings: dict[str, Value]
    run: str = ""
    resumed: bool = False
    facts: dict[str, str] = {}
    fake_model: str | None = None
    extension_names: tuple[str, ...] = ()
    """On the user's site, those under which the extension's scripts may be served, in lower case."""
    secrets: tuple[str, ...] = ()
    """Those that the lane was given, which the page must not draw."""


class Call(Data):
    verb: Verb
    run_state: RunState
    arguments: dict[str, Any] = {}


class AttemptRequest(Data):
    """One take of one attempt."""

    test: str
    number: int
    of: int
    take: int
    folder: str
    items: dict[str, JsonValue]


class Reply(Data):
    kind: Literal["step", "note", "done", "done-and-dying", "misuse", "broken"]
    """Any number of the first two come before one of the others."""
    value: Any = None
