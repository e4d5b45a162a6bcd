"""Writes the probe's observations to a file as lines of JSON. Each is written at once, so a crash loses none."""

from __future__ import annotations

import json
import os
import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from types import FrameType
from typing import Any

Record = dict[str, Any]
_OWN_FOLDER = str(Path(__file__).parent)
PLUGIN_PREFIX = "comfy-test-plugin-"
_MOST_CAUSES = 6
_MOST_VARIABLES = 100


class Channel:
    """The probe's output file, with the paths of ComfyUI and of its custom_nodes folder."""

    def __init__(self, comfyui: Path, file: Path) -> None:
        self.comfyui = f"{comfyui}{os.sep}"
        self.packs = f"{comfyui / 'custom_nodes'}{os.sep}"
        self.descriptor = open_to_append(file)
        # Under Wine, the monotonic clocks of this process and of the runner start at different times.
        zero = os.environ.pop("COMFY_TEST_CLOCK_ZERO", None)
        self._behind = time.time() - time.monotonic() - float(zero) if zero else 0

    def clock(self) -> float:
        """Return the current time on the runner's time.monotonic() clock."""
        return time.monotonic() + self._behind

    def emit(self, kind: str, **fields: Any) -> None:
        """Write one observation of the given kind to the file."""
        line = json.dumps({"kind": kind, **fields}, default=repr, ensure_ascii=False)
        os.write(self.descriptor, f"{line}\n".encode(errors="replace"))

    def in_a_pack(self, file: str) -> bool:
        """Return whether a path is inside a pack in ComfyUI's custom_nodes folder."""
        return file.startswith(self.packs) and not is_plugin(file)

    @contextmanager
    def observing(self) -> Iterator[None]:
        """Catch and record any exception of the probe's own code, so that it is not blamed on the pack."""
        try:
            yield
        except Exception:  # noqa: BLE001
            self.emit("probe_fault", trace=traceback.format_exc())


def is_plugin(file: str) -> bool:
    """Return whether a file is of one of comfy-test's own plugins in custom_nodes."""
    return f"custom_nodes{os.sep}{PLUGIN_PREFIX}" in file


def open_to_append(file: Path) -> int:
    """Open a file for unbuffered binary appending, and return its descriptor."""
    return os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0))


def frames_of(stack: Iterable[tuple[FrameType, int]]) -> list[Record]:
    """Convert a stack to the JSON form of `Frame`, without the frames of the probe and of its plugins."""
    return [
        {"file": os.path.normpath(frame.f_code.co_filename), "line": line or 0, "name": frame.f_code.co_name}
        for frame, line in stack
        if not frame.f_code.co_filename.startswith(("<frozen", _OWN_FOLDER)) and not is_plugin(frame.f_code.co_filename)
    ]


def described(error: BaseException, depth: int = 0, is_live: bool = False) -> Record:
    """Convert an exception, its stack and its causes to the JSON form of `Raised`.

    Set `is_live` if a frame of the stack may still be running. Reading its variables would keep their values alive.
    """
    frames = frames_of(traceback.walk_tb(error.__traceback__))
    if isinstance(error, SyntaxError) and error.filename:
        frames.append({"file": error.filename, "line": error.lineno or 0, "name": "<module>"})
    cause = error.__cause__ or error.__context__
    return {
        "type": type(error).__name__,
        "message": traceback.format_exception_only(error)[-1].partition(": ")[2].strip()[:4000]
        if isinstance(error, SyntaxError)
        else _text_of(error),
        "frames": frames if len(frames) < 100 else frames[:20] + frames[-80:],
        "cause": described(cause, depth + 1, is_live) if cause and depth < _MOST_CAUSES else None,
        "bases": [base.__name__ for base in type(error).__mro__[1:]],
        "errno": error.errno if isinstance(error, OSError) and isinstance(error.errno, int) else None,
        "absent": [] if is_live else _absent_paths(error),
    }


def _absent_paths(error: BaseException) -> list[str]:
    """Return the paths that don't exist, among the exception's file name and the variables of its last frame."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    values = [error.filename] if isinstance(error, OSError) else []
    # ComfyUI names a pack's module by its path, so `__name__` looks like an absent one.
    variables = frames[-1].f_locals.items() if frames else ()
    values += [value for name, value in variables if not str(name).startswith("__")][:_MOST_VARIABLES]
    texts = (str(value) for value in values if type(value) is str or issubclass(type(value), PurePath))
    paths = (text for text in texts if len(text) < 500 and text.isprintable() and "://" not in text)
    return [path for path in dict.fromkeys(paths) if os.sep in path and not os.path.exists(path)]  # noqa: PTH110


def place_of(function: Any) -> Record:
    """Return the file and line where a function is defined, or an empty dict if it is not written in Python."""
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    return {"file": code.co_filename, "line": code.co_firstlineno} if code else {}


def _text_of(error: BaseException) -> str:
    try:
        return str(error)[:4000]
    except Exception:  # noqa: BLE001 - a pack's own __str__ may raise anything.
        return "(its message can't be printed)"
