"""Tells a run whose process was killed from one that is still going, and writes the results that a run lacks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from comfy_test.host.journal import read_journal
from comfy_test.host.output.derived import EVENTS, write_derived
from comfy_test.host.output.disk import RESERVE
from comfy_test.model.event import RunStarted

_RUNNING = ".running"
_LANES_UNDER = ("", "*/", "*/*/", "*/*/*/", "*/*/*/*/")
"""From a lane's folder up to the logs folder, with a sweep's between."""


@contextmanager
def running_in(folder: Path, wait_seconds: float = -1) -> Iterator[None]:
    with FileLock(folder / _RUNNING, timeout=wait_seconds):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it when it is released.
                (folder / _RUNNING).unlink()


def conclude_killed_runs(folder: Path) -> None:
    """With no junit.xml, which would tell a sweep that the lane needs no taking up."""
    for events in (file for under in _LANES_UNDER for file in folder.glob(under + EVENTS)):
        if not _is_json(events.parent / "results.json") and events.stat().st_size:
            with suppress(Timeout), running_in(events.parent, 0):
                if (first := next(read_journal(events), None)) and isinstance(first.event, RunStarted):
                    (events.parent / RESERVE).unlink(missing_ok=True)
                    write_derived(events.parent)


def _is_json(file: Path) -> bool:
    try:
        return isinstance(json.loads(file.read_bytes()), dict)
    except (FileNotFoundError, ValueError):
        return False
