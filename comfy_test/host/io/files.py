"""The hashes in tags, cache folders and listings. A change here orphans every image and cache.

A folder for clones and downloads that last as long as one command.

The small JSON files of the cache folder.
"""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

_Note = TypeVar("_Note", bound=BaseModel)


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def key_for(inputs: object) -> str:
    """Of anything that JSON can hold."""
    return short_digest(json.dumps(inputs, sort_keys=True).encode())


def file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A file in it that can't be removed, as on Windows while it is open, is no reason to lose a verdict."""
    with tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def read_note(file: Path, kind: type[_Note]) -> _Note | None:
    """A damaged file counts as absent, so that what it told is looked up again."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None
