"""Links the mounted models into ComfyUI's own folder, which stays writable, and sees which of them are opened."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from comfy_test.model.job import JobModel

_IN_OPEN, _IN_ONESHOT = 0x20, 0x80000000
_FIRST_OPEN = _IN_OPEN | _IN_ONESHOT
_EVENT = struct.Struct("iIII")


class ModelLinks:
    """By inotify, since safetensors and onnxruntime open their files where Python doesn't see it."""

    def __init__(self, root: Path, models: Sequence[JobModel]) -> None:
        self.unreadable: list[str] = []
        self.unwatched = 0
        self._watched: dict[int, list[JobModel]] = {}
        self._opened: dict[str, JobModel] = {}
        libc = ctypes.CDLL(None) if models and sys.platform == "linux" else None
        self._watcher = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if libc else -1
        for model in models:
            if not os.access(model.file, os.R_OK):
                self.unreadable.append(model.path)
                continue
            with suppress(FileExistsError, NotADirectoryError):  # What ComfyUI ships there stays.
                (root / model.path).parent.mkdir(parents=True, exist_ok=True)
                if os.path.realpath(root / model.path) != model.file:  # Under --watch, it may be there already.
                    (root / model.path).symlink_to(model.file)
                watch = libc.inotify_add_watch(self._watcher, os.fsencode(model.file), _FIRST_OPEN) if libc else -1
                self.unwatched += watch < 0
                self._watched.setdefault(watch, []).append(model)

    def close(self) -> None:
        if self._watcher >= 0:
            os.close(self._watcher)

    def opened(self) -> list[JobModel]:
        with suppress(BlockingIOError):
            while self._watcher >= 0:
                # A watch on a file gives events with no name, so all are of one size.
                for watch, mask, _, _ in _EVENT.iter_unpack(os.read(self._watcher, _EVENT.size * 1024)):
                    if mask & _IN_OPEN:
                        self._opened |= {model.path: model for model in self._watched[watch]}
        return list(self._opened.values())
