"""The reader of the runner's events. It resumes from an offset, so a dropped connection loses and repeats nothing."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

from pydantic import ValidationError

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Executor, State
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.output.collect import received
from comfy_test.model.event import LaneEntry, LevelsEnded
from comfy_test.model.finding import size_text
from comfy_test.model.signing import verified

BOOTSTRAP = ("/opt/comfy-test/venv/bin/python", "-I", "-S", "/opt/comfy-test/bootstrap.py")
MAX_LINE_BYTES = 16 * 2**20
_RECONNECTIONS = 5
_HELD_SECONDS = 5
_POLL_SECONDS = 0.25


def follow(
    executor: Executor,
    file: str,
    key: str,
    silence_seconds: float,
    to_the_end: bool = False,
    most_bytes: float = math.inf,
) -> Iterator[LaneEntry]:
    """Yield the runner's events up to its last one. Raise BrokenError if the lane ends or goes silent before that.

    `to_the_end` continues with ComfyUI's log while the lane is kept alive. `most_bytes` is the limit for each job.
    """
    pending = b""
    expected = size = 0
    for chunk in _bytes_of(executor, file, silence_seconds):
        *lines, pending = (pending + chunk).split(b"\n")
        if len(pending) > MAX_LINE_BYTES:
            raise BrokenError("The lane wrote an event that is far too long to be one.")
        for line in lines:
            if (size := size + len(line)) > most_bytes:
                raise BrokenError(f"The lane's events are over {size_text(most_bytes)}. Raise --limit log-size.")
            if (text := verified(key, line)) is None:
                raise BrokenError(f"The lane's event {expected} was not written by the runner: {line[:200]!r}")
            try:
                entry = LaneEntry.model_validate_json(text)
            except ValidationError:
                raise BrokenError(f"The lane's event {expected} is malformed: {text[:200]!r}") from None
            if entry.n != expected:
                raise BrokenError(f"The lane's event {entry.n} came where {expected} was due.")
            expected += 1
            yield entry
            if isinstance(entry.event, LevelsEnded):
                if not to_the_end:
                    return
                size = 0


def describe_end(what: str, state: State) -> str:
    """Return a sentence about how a container ended early, with its last line of output."""
    how = (
        "ran out of memory"
        if state.out_of_memory
        else "was stopped"
        if state.exit_code in (None, 137, 143)
        else "ended"
    )
    code = f" (exit code {state.exit_code})" if state.exit_code is not None else ""
    last = state.last_output.strip().splitlines()[-1:]
    return " ".join([f"The {what} container {how} before the run was over{code}.", *last])


def _bytes_of(executor: Executor, file: str, silence_seconds: float) -> Iterator[bytes]:
    offset = failures = 0
    while (state := executor.state("lane")).running:
        before, opened = offset, time.monotonic()
        for chunk in _watched(executor.exec("lane", [*BOOTSTRAP, "follow", file, str(offset)]), silence_seconds):
            # If the lane is just ending, the engine writes its error into the stream. No event ends with CRLF.
            if chunk.endswith(b"\r\n"):
                break
            offset += len(chunk)
            yield chunk
        # A proxy may cut an idle stream any number of times while a quiet install goes on.
        failures = failures + 1 if offset == before and time.monotonic() - opened < _HELD_SECONDS else 0
        if failures > _RECONNECTIONS:
            raise BrokenError("The lane is running, but its events can't be read.")
        time.sleep(_POLL_SECONDS * failures)
    with suppress(FileNotFoundError), received(executor.get("lane", file)) as archive:
        member = archive.next()
        if rest := member and member.isreg() and archive.extractfile(member):
            rest.seek(offset)
            yield from iter(lambda: rest.read(1 << 16), b"")
    raise BrokenError(describe_end("lane", state))


def _watched(chunks: Iterator[bytes], silence_seconds: float) -> Iterator[bytes]:
    """Yield chunks that a thread reads, because a blocked read has no timeout and ignores Ctrl-C on Windows."""
    box: queue.Queue[bytes | None] = queue.Queue(maxsize=64)

    def read() -> None:
        # However the stream ends, the caller asks the executor what became of the lane.
        with suppress(Exception):
            for chunk in chunks:
                box.put(chunk)
        box.put(None)

    threading.Thread(target=read, daemon=True).start()
    heard = time.monotonic()
    while time.monotonic() - heard < silence_seconds:
        stop_if_asked()
        with suppress(queue.Empty):
            if (chunk := box.get(timeout=_POLL_SECONDS)) is None:
                return
            yield chunk
            heard = time.monotonic()
    raise BrokenError(
        f"The runner has sent no event for {silence_seconds:.0f} s, which is longer than any of its limits."
    )
