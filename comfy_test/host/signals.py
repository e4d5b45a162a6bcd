"""Ctrl-C and SIGTERM end a run tidily, and never in the middle of making or removing something."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def _handled_by(handler: _Handler) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, theirs in earlier.items():
            signal.signal(number, theirs)


@contextmanager
def interruptible() -> Iterator[None]:
    """Both signals raise KeyboardInterrupt."""
    with _handled_by(signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal takes effect when the block is over."""
    held: list[int] = []
    with _handled_by(lambda number, _: held.append(number)):
        yield
    if held:
        raise KeyboardInterrupt
