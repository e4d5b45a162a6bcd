"""Asks the kernel for the files that ComfyUI's boot will read, so that the boot does not wait for each one in turn.

dockerfiles/baseline.py has recorded which files those are. Nothing that is read here is used, so a record that is out
of date does no harm.
"""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES = 2**17
"""The size of each recorded part of a library. It must equal CHUNK_BYTES in dockerfiles/baseline.py."""


def read_ahead(bundle: Path) -> None:
    """Start a thread that loads the files of ComfyUI's boot into the kernel's cache.

    The list of those files lies beside `bundle`, the boot's bytecode. Only a Linux image has that list.
    """
    with suppress(OSError, ValueError):
        index = json.loads(bundle.with_suffix(".json").read_bytes())
        threading.Thread(target=_read, args=(index.get("libraries", {}), index["files"]), daemon=True).start()


def _read(libraries: Mapping[str, Iterable[int]], bytecode_files: Iterable[str]) -> None:
    for library, offsets in libraries.items():
        with suppress(OSError), Path(library).open("rb") as file:
            for offset in offsets:
                os.posix_fadvise(file.fileno(), offset, _CHUNK_BYTES, os.POSIX_FADV_WILLNEED)
    for bytecode in bytecode_files:  # Python will look up the source of each, to see whether it has changed.
        folder, _, name = bytecode.rpartition("/__pycache__/")
        os.access(f"{folder}/{name.partition('.')[0]}.py", os.F_OK)
