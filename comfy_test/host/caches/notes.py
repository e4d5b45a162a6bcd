"""The small JSON files of the cache folder."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

_Note = TypeVar("_Note", bound=BaseModel)


def read_note(file: Path, kind: type[_Note]) -> _Note | None:
    """A damaged file counts as absent, so that what it told is looked up again."""
    try:
        return kind.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return None
