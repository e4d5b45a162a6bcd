"""The hashes in tags, cache folders and listings. A change here orphans every image and cache."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path


def short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def key_for(inputs: object) -> str:
    """Of anything that JSON can hold."""
    return short_digest(json.dumps(inputs, sort_keys=True).encode())


def file_digest(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
