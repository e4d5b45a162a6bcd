"""Until a pack's code can run, there is nothing to watch, and ComfyUI boots without the collector."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class HeadStart:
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
