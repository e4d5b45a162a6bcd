"""While ComfyUI boots, the bytecode of its 4,000 modules comes from one file of the image: dockerfiles/baseline.py.

Python still checks each against its source's time and size, so what an install has changed is compiled as ever.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path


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
