"""Signal handling: Ctrl-C, SIGTERM and SIGHUP end a run cleanly, and never while something is created or removed."""

from __future__ import annotations

import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import TypeVar

_Handler = Callable[[int, FrameType | None], object]
_T = TypeVar("_T")
_POLL_SECONDS = 0.2
_this_thread = threading.local()
_hung_up = threading.Event()


@contextmanager
def _handled_by(handler: _Handler) -> Iterator[None]:
    def on_hangup(number: int, frame: FrameType | None) -> None:
        if not _hung_up.is_set():  # A closed terminal sends several, and a second would cut the clean-up short.
            _hung_up.set()
            handler(number, frame)

    handlers: dict[int, _Handler] = {signal.SIGINT: handler, signal.SIGTERM: handler}
    # Under nohup, SIGHUP is ignored and must stay so.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        handlers[signal.SIGHUP] = on_hangup
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, each) for number, each in handlers.items() if is_main}
    try:
        yield
    finally:
        for number, theirs in earlier.items():
            signal.signal(number, theirs)


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGINT, SIGTERM and SIGHUP raise KeyboardInterrupt within the block."""
    with _handled_by(signal.default_int_handler):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delay each signal until the block has ended, and then raise KeyboardInterrupt."""
    held: list[int] = []
    with _handled_by(lambda number, _: held.append(number)):
        yield
    if held:
        raise KeyboardInterrupt


def setting_on_signal(asked: threading.Event) -> AbstractContextManager[None]:
    """Return a context manager within which a signal sets the event `asked`, and raises nothing."""
    return _handled_by(lambda *_: asked.set())


def stop_when(asked: threading.Event) -> None:
    """Make `stop_if_asked` interrupt this thread once `asked` is set. Signals reach only the main thread."""
    _this_thread.asked = asked


def stop_if_asked() -> bool:
    """Raise KeyboardInterrupt if this thread was asked to stop. Otherwise return False, for use as a condition."""
    if (asked := getattr(_this_thread, "asked", None)) and asked.is_set():
        raise KeyboardInterrupt
    return False


def stoppable(items: Iterator[_T]) -> Iterator[_T]:
    """Yield the items of a stream that may block for minutes, and stay interruptible while waiting."""
    box: queue.Queue[tuple[_T] | Exception | None] = queue.Queue()

    def read() -> None:
        try:
            for item in items:
                box.put((item,))
            box.put(None)
        except Exception as error:  # noqa: BLE001 - The error is raised again in the consumer's thread.
            box.put(error)

    threading.Thread(target=read, daemon=True).start()
    while not stop_if_asked():
        try:
            got = box.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        if isinstance(got, Exception):
            raise got
        if got is None:
            return
        yield got[0]
