"""Runs a child process whose output becomes events, and whose whole process tree can be killed."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Protocol

import psutil

from comfy_test.comfyui.recent_log import as_shown
from comfy_test.model.event import Source, Stream
from comfy_test.runner.process.events import Events
from comfy_test.runner.process.waiting import wait_until

_LONGEST_LINE = 16_384
_KEPT_LINES = 5000
_DRAIN_SECONDS = 1
_TOGETHER_SECONDS = 1
_EXIT_SECONDS = 30


class _Process(Protocol):
    """The part of `subprocess.Popen` that the runner uses."""

    @property
    def pid(self) -> int: ...
    @property
    def stdin(self) -> IO[bytes] | None: ...
    @property
    def stdout(self) -> IO[bytes] | None: ...
    @property
    def stderr(self) -> IO[bytes] | None: ...
    def poll(self) -> int | None: ...
    def wait(self, timeout: float | None = None) -> int: ...
    def send_signal(self, sig: int) -> None: ...


def spawn(command: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: int = subprocess.DEVNULL) -> _Process:
    """Start a program in a session of its own, with pipes for its output."""
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=cwd, env=env, stdin=stdin, stdout=pipe, stderr=pipe, start_new_session=True)


def has_exited(pid: int) -> bool:
    """Return whether a process has released its ports and files, which it holds until its last thread ends."""
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() < 2
    except psutil.Error:
        return True


class Child:
    """A running child process. Each line of its output is emitted as a log event, and the latest lines are kept."""

    def __init__(self, process: _Process, events: Events, source: Source, earlier_lines: Sequence[str] = ()) -> None:
        self.process, self._events, self._source = process, events, source
        self._kept = deque(earlier_lines, maxlen=_KEPT_LINES)
        self._last_lines: dict[Stream, tuple[float, str]] = {}
        self._lock = threading.Lock()
        # When memory runs out, the kernel should kill the pack's processes and leave the runner to report it.
        with suppress(OSError):
            Path(f"/proc/{self.process.pid}/oom_score_adj").write_text("1000", "ascii")
        self._readers = [
            threading.Thread(target=self._read, args=(pipe, name), daemon=True)
            for pipe, name in ((self.process.stdout, "stdout"), (self.process.stderr, "stderr"))
        ]
        for reader in self._readers:
            reader.start()

    @property
    def lines(self) -> list[str]:
        """The latest lines of the child's output, from both streams."""
        with self._lock:
            return list(self._kept)

    @property
    def last_line(self) -> str:
        """The child's last line of output.

        The two pipes keep no order between them, so if both streams ended at about the same time, each gives one line.
        """
        with self._lock:
            ends = [self._last_lines[stream] for stream in sorted(self._last_lines)]
        return " | ".join(line for written, line in ends if max(ends)[0] - written < _TOGETHER_SECONDS)

    def wait(self, seconds: float) -> int | None:
        """Wait for the child, and return its exit code or None after `seconds`. Kill its process tree either way."""
        try:
            return self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            self.end()

    def process_tree(self) -> list[psutil.Process]:
        """Return the child and all its descendants, or nothing if the child no longer exists."""
        try:
            parent = psutil.Process(self.process.pid)
            return [parent, *parent.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def end(self) -> None:
        """Kill the child and all its descendants, and wait until they are gone and their output is read."""
        process_tree = self._processes_to_kill()
        for process in process_tree:
            with suppress(psutil.Error):
                process.kill()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):  # macOS raises PermissionError for a group of zombies.
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        wait_until(lambda: all(has_exited(each.pid) for each in process_tree), _EXIT_SECONDS)
        for reader in self._readers:
            reader.join(_DRAIN_SECONDS)  # A daemon that the child left behind may keep the pipe open.

    def _processes_to_kill(self) -> list[psutil.Process]:
        """Return the processes to kill. After the child is reaped there are none, as its pid may be reused."""
        return self.process_tree() if self.process.poll() is None else []

    def _read(self, pipe: IO[bytes], stream: Stream) -> None:
        with pipe:
            while raw := pipe.readline(_LONGEST_LINE):
                line = as_shown(raw.decode(errors="replace"))
                with self._lock:
                    self._kept.append(line)
                    if line.strip():
                        self._last_lines[stream] = time.monotonic(), line
                self._events.log(line, self._source, stream)
