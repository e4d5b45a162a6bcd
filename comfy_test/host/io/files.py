"""Helpers for hashes, temporary folders and the small JSON files of the cache.

The hashes are part of image tags and cache folders, so a change to them invalidates every image and cache.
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
    """Return the first 16 hexadecimal digits of the content's SHA-256."""
    return hashlib.sha256(content).hexdigest()[:16]


def key_for(inputs: object) -> str:
    """Return a short hash of any value that JSON can represent."""
    return short_digest(json.dumps(inputs, sort_keys=True).encode())


def file_digest(file: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder for clones and downloads.

    A file that can't be removed, such as an open file on Windows, is ignored so that the verdict is not lost.
    """
    with tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def read_note(file: Path, kind: type[_Note]) -> _Note | None:
    """Read a JSON file of the cache. Return None if it is missing or damaged, so that its data is looked up again."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None
