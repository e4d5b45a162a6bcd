"""Describes the thread that runs nodes, and says which locks the names in its frames stand for."""

from __future__ import annotations

import _thread
import inspect
import sys
import traceback
from collections.abc import Sequence
from types import FrameType

from .channel import Record, frames_of


def worker_frames(names: Sequence[str]) -> list[Record]:
    """Return the stack of ComfyUI's worker, outermost frame first, in the JSON form of `WorkerFrame`."""
    stacks = ([*traceback.walk_stack(top)][::-1] for top in sys._current_frames().values())
    stack = next((each for each in stacks if any(frame.f_code.co_name == "prompt_worker" for frame, _ in each)), [])
    return [each | {"locks": _locks_in(frame, names)} for frame, line in stack for each in frames_of([(frame, line)])]


def _locks_in(frame: FrameType, names: Sequence[str]) -> dict[str, int]:
    """Return the id of each lock that is not reentrant and that one of the dotted names stands for in a frame."""
    locks = {}
    for name in names:
        first, *attributes = name.split(".")
        value = frame.f_locals.get(first, frame.f_globals.get(first))
        for attribute in attributes:
            value = inspect.getattr_static(value, attribute, None)  # This runs none of the pack's code.
        if type(value) is _thread.LockType:
            locks[name] = id(value)
    return locks
