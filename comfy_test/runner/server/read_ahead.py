"""Warms the kernel's file cache for ComfyUI's boot while the pack installs."""

from __future__ import annotations

import json
import os
import threading
from contextlib import suppress
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import source_from_cache
from io import FileIO
from pathlib import Path


def read_ahead(bundle: Path) -> None:
    """Start a thread that reads the bytecode bundle, and looks up the other files that ComfyUI's boot needs."""
    threading.Thread(target=_look_up, args=(bundle,), daemon=True).start()


def _look_up(bundle: Path) -> None:
    with suppress(OSError, ValueError):  # An older image has no such file.
        with bundle.open("rb", buffering=0) as content:
            os.posix_fadvise(content.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
        listed = json.loads(bundle.with_suffix(".json").read_bytes())
        for source in map(source_from_cache, listed["files"]):
            # Python tries these names first in each package, and the kernel also caches that they are absent.
            absent = EXTENSION_SUFFIXES if source.endswith("__init__.py") else ()
            for path in (source, *(source.removesuffix(".py") + suffix for suffix in absent)):
                os.access(path, os.F_OK)
        for path in listed["others"]:
            with suppress(OSError), FileIO(path) as file:  # The install may have removed it.
                file.readall()
                os.fstat(file.fileno())  # A read makes the kernel forget the file's times.
