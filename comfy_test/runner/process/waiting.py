"""Waits for a condition with a deadline, which is the only way that the runner waits."""

from __future__ import annotations

import socket
import time
from collections.abc import Callable


def wait_until(condition: Callable[[], object], seconds: float, every: float = 0.02) -> bool:
    """Poll a condition until it is true or `seconds` have passed, and return whether it became true."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(every)
    return True


def is_listening(port: int) -> bool:
    """Return whether a server accepts connections on this port of the lane."""
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0
