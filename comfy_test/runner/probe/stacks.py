"""Writes every thread's stack to a file: in a crash, and when the runner asks."""

from __future__ import annotations

import faulthandler
import signal
import sys
import threading
import time
from pathlib import Path

from .channel import open_to_append

_POLL_SECONDS = 0.25


def dump_stacks_to(file: Path) -> None:
    dump = open_to_append(file)
    faulthandler.enable(dump)
    # There is one handler, and ComfyUI's main.py or a pack would point it at standard error.
    faulthandler.enable = lambda *_, **__: None
    if sys.platform == "win32":
        asking = file.with_suffix(".asked")
        threading.Thread(target=_when_asked, args=(asking, dump), name="comfy-test stacks", daemon=True).start()
    else:
        faulthandler.register(signal.SIGUSR1, dump)


def _when_asked(asking: Path, dump: int) -> None:
    """Windows has no signal for it. A thread needs the GIL, so native code that keeps that gives no stacks."""
    while True:
        time.sleep(_POLL_SECONDS)
        try:
            asking.unlink()
        except OSError:
            continue
        faulthandler.dump_traceback(dump)
