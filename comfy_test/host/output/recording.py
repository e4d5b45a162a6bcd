"""The code that runs a lane's steps so that its folder is correct and complete, whatever goes wrong.

It also detects a run whose process was killed, and writes the results that such a run lacks.
"""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from filelock import FileLock, Timeout

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.journal import Journal, Listener, read_journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.output.derived import EVENTS, write_derived
from comfy_test.host.output.folders import RESERVE, WholeWrites, disk_full_message, is_full, reserved_space
from comfy_test.host.output.logs import LiveLogs
from comfy_test.host.output.results import results_of
from comfy_test.model.event import Entry, RunEnded, RunStarted
from comfy_test.model.result import TestResult
from comfy_test.report.junit import junit_xml

_RUNNING = ".running"
_LANES_UNDER = ("", "*/", "*/*/", "*/*/*/", "*/*/*/*/")
"""The patterns that find lanes from any folder between a lane's own and the logs folder."""


@dataclass(frozen=True)
class LaneRun:
    """A finished lane, with its folder and its results."""

    folder: Path
    results: TestResult


def results_so_far(folder: Path) -> TestResult:
    """Return the results as if the run ended now. A run with unfinished levels is still broken."""
    entries = read_journal(folder / EVENTS)
    return results_of(chain(entries, [Entry(n=0, t=0, event=RunEnded(outcome="complete"))]))


def start_in(folder: Path) -> RunStarted | None:
    """Return the first event of the run in a folder, or None if the run was killed before it."""
    first = next(read_journal(folder / EVENTS), None) if (folder / EVENTS).is_file() else None
    return first.event if first and isinstance(first.event, RunStarted) else None


def run_and_record(
    folder: Path,
    start: RunStarted,
    steps: Callable[[Journal], None],
    secrets: Iterable[str],
    listeners: Iterable[Listener],
) -> LaneRun:
    """Run a lane's steps with a journal, and write its results even if they fail.

    A ConfigError is raised again after the results are written.
    """
    folder.mkdir(parents=True, exist_ok=True)
    usage_error = None
    with ExitStack() as stack:
        stack.enter_context(running_in(folder))
        events, session, server = (
            stack.enter_context(WholeWrites(folder / name)) for name in (EVENTS, "session.log", "server.log")
        )
        journal = Journal(events, secrets, [LiveLogs(session, server), *listeners])
        journal.emit(start)
        try:
            with reserved_space(folder):
                steps(journal)
            end = RunEnded(outcome="complete")
        except KeyboardInterrupt:
            end = RunEnded(outcome="interrupted", reason="The run was interrupted.")
        except (BrokenError, ConfigError) as error:
            end = RunEnded(outcome="broken", reason=str(error))
            usage_error = ConfigError(journal.masked(str(error))) if isinstance(error, ConfigError) else None
        except Exception as error:  # noqa: BLE001 - A bug in comfy-test must give a broken run with results.
            journal.log(traceback.format_exc())
            reason = f"comfy-test itself failed: {error!r}. session.log has the trace."
            end = RunEnded(outcome="broken", reason=disk_full_message(error) if is_full(error) else reason)
        with suppress(KeyboardInterrupt), uninterrupted():
            journal.emit(end)
            if not (folder / EVENTS).exists():
                raise BrokenError(f"{folder} was removed during the run, so the run has no results.")
            results = write_derived(folder)
            (folder / "junit.xml").write_bytes(junit_xml(results).encode())
    if usage_error:
        raise usage_error
    return LaneRun(folder, results)


@contextmanager
def running_in(folder: Path, wait_seconds: float = -1) -> Iterator[None]:
    """Hold the lock that marks a lane's folder as in use by a live process."""
    with FileLock(folder / _RUNNING, timeout=wait_seconds):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes the lock file itself when the lock is released.
                (folder / _RUNNING).unlink()


def conclude_killed_runs(folder: Path) -> list[Path]:
    """Write the results of each killed run under `folder`, and return the lanes that still have none.

    No junit.xml is written, because a sweep would then not resume the lane.
    """
    every = [file for under in _LANES_UNDER for file in folder.glob(under + EVENTS)]
    for events in every:
        if not _is_json(events.parent / "results.json") and events.stat().st_size:
            with suppress(Timeout), running_in(events.parent, 0):
                if (first := next(read_journal(events), None)) and isinstance(first.event, RunStarted):
                    (events.parent / RESERVE).unlink(missing_ok=True)
                    write_derived(events.parent)
    return [events.parent for events in every if not (events.parent / "results.json").exists()]


def _is_json(file: Path) -> bool:
    try:
        return isinstance(json.loads(file.read_bytes()), dict)
    except (FileNotFoundError, ValueError):
        return False
