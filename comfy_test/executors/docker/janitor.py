"""Removes the containers that this process could not remove, because it was killed or the engine was unreachable.

A second process reads the containers' names, one on each line, and removes them when its input closes. A name that is
sent a second time is taken off its list.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache

_TIMEOUT_SECONDS = 300
_POLL_SECONDS = 2
_pipe_lock = threading.Lock()
_registered: set[str] = set()


def register(container: str) -> None:
    """Have the janitor remove a container if this process ends before `unregister` is called."""
    _registered.add(container)
    _send(container)


def unregister(container: str) -> None:
    """Take a container off the janitor's list."""
    if container in _registered:
        _registered.discard(container)
        _send(container)


def _send(container: str) -> None:
    with _pipe_lock, suppress(OSError):  # A run still works without the janitor.
        os.write(_pipe()[0], f"{container}\n".encode())


@cache
def _pipe() -> tuple[int, subprocess.Popen[bytes]]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as lines:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]  # -P: the current folder may be an untrusted pack.
        return writing, subprocess.Popen(command, stdin=lines, stdout=quiet, stderr=quiet, start_new_session=True)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    left: set[str] = set()
    for line in sys.stdin:
        left ^= {line.strip()}
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while left and time.monotonic() < deadline:
        from comfy_test.errors import BrokenError
        from comfy_test.executors.docker.engine import engine
        from comfy_test.executors.docker.executor import remove_containers

        time.sleep(_POLL_SECONDS)  # The engine may still be creating a container.
        with suppress(BrokenError), engine() as client:
            remove_containers(client, left)
            left.clear()


if __name__ == "__main__":
    _main()
