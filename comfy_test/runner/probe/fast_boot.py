"""Speeds up ComfyUI's boot by caching bytecode and transformers' model list, and by deferring garbage collection.

dockerfiles/baseline.py puts the bytecode of ComfyUI's 4,000 modules into one file. Python still checks each module
against the time and size of its source, so a module that an install has changed is compiled as usual.
"""

from __future__ import annotations

import gc
import json
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


def read_from(bundle: Path) -> Callable[[], None]:
    """Make imports read their bytecode from `bundle`, and return a function that undoes this.

    An older image has no such file, and then nothing changes.
    """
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
        # A prestartup script may have installed its own `get_data`.
        if vars(SourceFileLoader).get("get_data") is get_data:
            del SourceFileLoader.get_data

    SourceFileLoader.get_data = get_data  # type: ignore[method-assign, assignment]
    return undo


def reuse_transformers_models(bundle: Path, import_utils: ModuleType) -> None:
    """Make the transformers package use the image's cached list of its models, unless its source files have changed.

    Without that cache, importing transformers reads some 2,000 source files twice. The cache lies beside `bundle`.
    """
    with suppress(OSError):
        recorded = pickle.loads(bundle.with_suffix(".pickle").read_bytes())
        package = Path(str(import_utils.__file__)).parents[1]
        stats = {str(file): file.stat() for file in package.rglob("*.py")}
        if recorded["sources"] != {file: (stat.st_size, int(stat.st_mtime)) for file, stat in stats.items()}:
            return
        search = import_utils.create_import_structure_from_path
        recorded_calls = [(str(package / "models"),), (str(package / "models/__init__.py"),)]

        @cache  # The original has a cache too, which transformers may clear.
        def find_models(*arguments: Any, **named: Any) -> Any:
            is_recorded = not named and tuple(map(str, arguments)) in recorded_calls
            return recorded["models"] if is_recorded else search(*arguments, **named)

        vars(import_utils)["create_import_structure_from_path"] = find_models


class DeferredGc:
    """Keeps the garbage collector off until a pack's code can run, and then calls `at_its_end`.

    Importing creates millions of objects and almost no garbage, but the collector would scan them many times.
    """

    def __init__(self, packs: Path, at_its_end: Callable[[], None]) -> None:
        self._at_its_end = at_its_end
        self._lasts = gc.isenabled() and not any(packs.glob("*/prestartup_script.py"))
        self._freezes_again = self._lasts
        if self._lasts:
            gc.disable()
        else:
            at_its_end()

    def end(self) -> None:
        """Freeze the existing objects and turn the garbage collector on, if it is still deferred."""
        if self._lasts:
            self._lasts = False
            # ComfyUI collects garbage before each workflow. Freezing lets that skip the objects of ComfyUI and torch.
            gc.freeze()
            sys.addaudithook(_unfreeze_on_heap_search)
            gc.enable()
            self._at_its_end()

    @contextmanager
    def ending(self, _: dict[str, Any]) -> Iterator[bool]:
        """Turn garbage collection on. The first time, make it skip what the packs imported. Use it with `wrap`."""
        self.end()
        if self._freezes_again:
            self._freezes_again = False
            gc.collect()
            gc.freeze()
        yield True


def _unfreeze_on_heap_search(event: str, _: tuple[Any, ...]) -> None:
    """Unfreeze all objects when code searches the heap, so that a pack which does so finds all of them."""
    if event in ("gc.get_objects", "gc.get_referrers"):
        gc.unfreeze()
