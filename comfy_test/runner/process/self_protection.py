"""Keeps the pack's processes, which run as the runner's user, out of the runner's memory and code."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

_PR_SET_DUMPABLE = 4
_CODE = Path(__file__).parents[3]


def protect_runner() -> None:
    """On Linux, stop other processes from reading the runner's memory or changing the code that it imports.

    Call this before any of the pack's code runs.
    """
    if sys.platform != "linux":
        return
    # The kernel then refuses ptrace, /proc/PID/mem and /proc/PID/fd to other processes of this user.
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "The runner can't protect its memory")
    # On Kubernetes the lane's own user unpacks the code, so the pack could change a module that is imported later.
    if os.access(_CODE, os.W_OK):
        sys.meta_path.insert(0, _SnapshotFinder({file: file.read_bytes() for file in _CODE.glob("comfy_test/**/*.py")}))
        sys.path[:] = [folder for folder in sys.path if Path(folder) != _CODE]


class _SnapshotLoader(SourceFileLoader):
    source = b""

    def get_data(self, path: str) -> bytes:
        if path != self.path:  # This is the cached bytecode, which the pack could write too.
            raise FileNotFoundError(path)
        return self.source


class _SnapshotFinder(MetaPathFinder):
    """An import hook that loads comfy-test's modules as they were when the runner started."""

    def __init__(self, sources: dict[Path, bytes]) -> None:
        self._sources = sources

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith("comfy_test."):
            return None
        stem = _CODE.joinpath(*name.split("."))
        for file in self._sources.keys() & {stem / "__init__.py", stem.with_suffix(".py")}:
            loader = _SnapshotLoader(name, str(file))
            loader.source = self._sources[file]
            return spec_from_file_location(name, file, loader=loader)
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
