"""Removes the containers that this process could not: it was killed, or the engine was away.

A second process is told of each by a line, and acts when its input closes.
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
_telling = threading.Lock()
_minded: set[str] = set()


def register(container: str) -> None:
    _minded.add(container)
    _tell(container)


def unregister(container: str) -> None:
    if container in _minded:
        _minded.discard(container)
        _tell(container)


def _tell(container: str) -> None:
    with _telling, suppress(OSError):  # A run can do without.
        os.write(_pipe()[0], f"{container}\n".encode())


@cache
def _pipe() -> tuple[int, subprocess.Popen[bytes]]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as lines:
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__]  # -P: the current folder may be a stranger's pack.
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

        time.sleep(_POLL_SECONDS)  # The engine may still be making one.
        with suppress(BrokenError), engine() as client:
            remove_containers(client, left)
            left.clear()


if __name__ == "__main__":
    _main()
