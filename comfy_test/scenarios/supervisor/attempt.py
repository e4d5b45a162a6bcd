"""Runs one attempt from the supervisor's side, and records it even if the worker crashes."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from datetime import datetime, timezone
from typing import Any

from pydantic import JsonValue

from comfy_test.errors import TestError
from comfy_test.scenarios.model.pack import CHANGES_LIBRARY
from comfy_test.scenarios.model.protocol import AttemptRequest
from comfy_test.scenarios.model.run import Attempt, RaisedFlag, Record
from comfy_test.scenarios.plan import Slot
from comfy_test.scenarios.store.disk import slug
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.supervisor.workers import WorkerLocation

UNRECORDED_TAKE = 0
"""The take number of a test that runs only to make its item again, and is not recorded."""


def run_take(
    slot: Slot,
    take: int,
    items: dict[str, JsonValue],
    folder: RunFolder,
    place: WorkerLocation,
    call: Callable[..., Any],
) -> Record:
    """Run one take of an attempt and return its record. Back up the library first if the test changes it.

    `items` has what each test has produced, or None if that item is lost. `call` sends a call to the worker.
    """
    if lacked := next((need for need in slot.test.needs if need not in items), None):
        reason = f"This test needs '{lacked}', which never produced its item."
        return _unrun(slot, take, status="skipped", reason=reason, lacked=lacked)
    if lost := next((need for need in slot.test.needs if items[need] is None), None):
        return _broken(slot, take, f"This test needs '{lost}', which could not make its item again.")
    files = folder.files_of(slot.key, take)
    shutil.rmtree(files, ignore_errors=True)
    needed = {need: place.with_secrets(items[need]) for need in slot.test.needs}
    request = AttemptRequest(
        test=slot.test.id, number=slot.number, of=slot.of, take=take, folder=place.output_path_for(files), items=needed
    )
    backup = None
    try:
        if changes_library(slot.test.tags):
            backup = call("guard", key=slot.key)
        record = Record.model_validate(call("attempt", **dict(request)))
    except TestError as error:
        record = _broken(slot, take, str(error))
    place.fetch(files)
    if backup is None:
        return record
    if take != UNRECORDED_TAKE and record.attempt.statuses & {"failed", "broken"}:
        return _noted(record, f"The backup {backup} holds the library from before this attempt.")
    try:
        call("unguard", backup=backup)
    except TestError as error:
        return _noted(record, f"The backup {backup}, from before this attempt, could not be deleted: {error}")
    return record


def changes_library(tags: Iterable[str]) -> bool:
    """Return whether a test's tags say that it changes the library."""
    return CHANGES_LIBRARY in map(slug, tags)


def with_site_down(record: Record, cause: str) -> Record:
    """Mark an attempt as broken because its site stopped answering. Its failures then don't count against the app."""
    flag = RaisedFlag(name="site-down", kind="robot", detail=cause)
    down = {"status": "broken", "reason": f"{flag.name}: {cause}"}
    attempt = record.attempt
    children = tuple(c.model_copy(update=down) if c.status in ("failed", "broken") else c for c in attempt.children)
    attempt = attempt.model_copy(update={**down, "flags": (*attempt.flags, flag), "children": children})
    return record.model_copy(update={"attempt": attempt})


def _broken(slot: Slot, take: int, cause: str) -> Record:
    flag = RaisedFlag(name="test-error", kind="robot", detail=cause)
    return _unrun(slot, take, status="broken", reason=f"{flag.name}: {cause}", flags=(flag,))


def _unrun(slot: Slot, take: int, **outcome: Any) -> Record:
    test, now = slot.test, datetime.now(timezone.utc).isoformat(timespec="seconds")
    about = test.model_dump(include={"title", "section", "tags", "rubric"})
    attempt = Attempt(key=slot.key, take=take, test=test.id, number=slot.number, started=now, **about, **outcome)
    return Record(attempt=attempt, prompt=test.prompt)


def _noted(record: Record, note: str) -> Record:
    evidence = record.evidence.model_copy(update={"notes": (*record.evidence.notes, note)})
    return record.model_copy(update={"evidence": evidence})
