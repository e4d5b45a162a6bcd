"""Writes the runner's events to a file as numbered and signed lines, which the host reads from an offset."""

from __future__ import annotations

import math
import threading
import time
from typing import TextIO

from comfy_test.model.event import LaneEntry, LaneEvent, Log, Source, Step, StepKind, Stream
from comfy_test.model.signing import signed


class Events:
    """A thread-safe writer of events, which limits the number and the size of log lines."""

    def __init__(self, file: TextIO, most_log_lines: int, most_log_bytes: float = math.inf, key: str = "") -> None:
        self._file, self._key = file, key
        self._most = most_log_lines, most_log_bytes
        self._lines_left, self._bytes_left = self._most
        self._muted = False
        self._lock = threading.RLock()
        self._started = time.monotonic()
        self._count = 0

    def mute_after(self, event: LaneEvent) -> None:
        """Emit an event and drop all later ones until `resume`. Output between two jobs belongs to neither."""
        with self._lock:
            self.emit(event)
            self._muted = True

    def resume(self) -> None:
        """Emit events again for a further job, with the clock and the log limits reset."""
        with self._lock:
            self._muted, self._started = False, time.monotonic()
            self._lines_left, self._bytes_left = self._most

    def emit(self, event: LaneEvent) -> None:
        """Number, timestamp and sign an event, and write it to the file at once."""
        with self._lock:
            if self._muted:
                return
            entry = LaneEntry(n=self._count, t=round(time.monotonic() - self._started, 3), event=event)
            self._file.write(line := signed(self._key, entry.model_dump_json().encode()).decode() + "\n")
            self._file.flush()
            self._bytes_left -= len(line.encode()) if isinstance(event, Log) else 0
            self._count += 1

    def step(self, text: str, chapter: bool = False, kind: StepKind | None = None) -> None:
        """Emit a step, which tells the user what the runner is doing now."""
        self.emit(Step(text=text, chapter=chapter, kind=kind))

    def log(self, text: str, source: Source = "tool", stream: Stream = "log") -> None:
        """Emit one line of output, unless the log has reached its limit."""
        with self._lock:
            if self._lines_left > 0 and self._bytes_left > 0:
                self._lines_left -= 1
                self.emit(Log(text=text, source=source, stream=stream))
            elif self._lines_left >= 0:
                name, self._lines_left = "log-size" if self._lines_left else "log-lines", -1
                self.step(f"The log has reached --limit {name}. Further lines are dropped; findings are not")
