"""Collects the exceptions that pass through a pack's code, whether or not it lets them out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

_MOST = 2000
_CONTROL_FLOW = (StopIteration, StopAsyncIteration, GeneratorExit)
_FREE_TOOL_ID = 4


@contextmanager
def exceptions_in(folder: str) -> Iterator[dict[int, BaseException]]:
    """Afterwards, each one's traceback starts at the frame that caught it."""
    seen: dict[int, BaseException] = {}

    def raised(code: CodeType, _offset: int, error: BaseException) -> None:
        if code.co_filename.startswith(folder) and not isinstance(error, _CONTROL_FLOW):
            seen[id(error)] = error
            if len(seen) > _MOST:
                del seen[next(iter(seen))]

    with (_monitoring if hasattr(sys, "monitoring") else _tracing)(folder, raised):
        yield seen


@contextmanager
def _monitoring(_folder: str, raised: Callable[[CodeType, int, BaseException], None]) -> Iterator[None]:
    monitoring = vars(sys)["monitoring"]
    monitoring.use_tool_id(_FREE_TOOL_ID, "comfy-test")
    monitoring.register_callback(_FREE_TOOL_ID, monitoring.events.RAISE, raised)
    monitoring.set_events(_FREE_TOOL_ID, monitoring.events.RAISE)
    try:
        yield
    finally:
        monitoring.set_events(_FREE_TOOL_ID, 0)
        monitoring.free_tool_id(_FREE_TOOL_ID)


@contextmanager
def _tracing(folder: str, raised: Callable[[CodeType, int, BaseException], None]) -> Iterator[None]:
    """Before Python 3.12. It sees the same, and slows the import."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            raised(frame.f_code, 0, argument[1])
        frame.f_trace_lines = False
        return trace if frame.f_code.co_filename.startswith(folder) else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(earlier)
