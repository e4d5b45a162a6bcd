"""While ComfyUI boots, the bytecode of its 4,000 modules comes from one file of the image: dockerfiles/baseline.py.

Python still checks each against its source's time and size, so what an install has changed is compiled as ever.

Until a pack's code can run, there is nothing to watch, and ComfyUI boots without the collector.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any


def read_from(bundle: Path) -> Callable[[], None]:
    """Returns what puts all back as it was. An older image has no such file."""
    try:
        places = json.loads(bundle.with_suffix(".json").read_bytes())["files"]
        descriptor = os.open(bundle, os.O_RDONLY)
    except (OSError, ValueError):
        return lambda: None
    from_its_own_file = SourceFileLoader.get_data

    def get_data(loader: SourceFileLoader, path: str) -> bytes:
        place = places.pop(path, None)
        return os.pread(descriptor, place[1], place[0]) if place else from_its_own_file(loader, path)

    def undo() -> None:
        places.clear()
        # A prestartup script may have put its own there.
        if vars(SourceFileLoader).get("get_data") is get_data:
            del SourceFileLoader.get_data

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]
    return undo


class DeferredGc:
    """Importing makes millions of objects and next to no garbage, yet the collector goes through them many times."""

    def __init__(self, packs: Path, at_its_end: Callable[[], None]) -> None:
        self._at_its_end = at_its_end
        self._lasts = gc.isenabled() and not any(packs.glob("*/prestartup_script.py"))
        if self._lasts:
            gc.disable()
        else:
            at_its_end()

    def end(self) -> None:
        if self._lasts:
            self._lasts = False
            # ComfyUI collects before each workflow, which then need not go through ComfyUI and torch themselves.
            gc.freeze()
            sys.addaudithook(_thaw_when_asked)
            gc.enable()
            self._at_its_end()

    @contextmanager
    def ending(self, _: dict[str, Any]) -> Iterator[bool]:
        self.end()
        yield True


def _thaw_when_asked(event: str, _: tuple[Any, ...]) -> None:
    """A pack that searches the heap must find all of it."""
    if event in ("gc.get_objects", "gc.get_referrers"):
        gc.unfreeze()
