"""Opens and replaces stored documents. Each carries its format's version, and one from a later release is refused."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from comfy_test.errors import ConfigError
from comfy_test.model.base import Data

_D = TypeVar("_D", bound=Data)


def refuse_later(what: str, version: int, known: int) -> None:
    """Raise ConfigError if a document's format `version` is newer than the newest that this release reads."""
    if version > known:
        raise ConfigError(f"{what} has format {version}, and this comfy-test reads up to {known}. Update comfy-test.")


def read_stored(kind: type[_D], content: bytes, what: str) -> _D:
    """Parse a stored JSON document as `kind`, or raise ConfigError. `what` names the file in the error."""
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{what} is not JSON: {error}.") from None
    version = document.get("schema") if isinstance(document, dict) else None
    if not isinstance(version, int):
        raise ConfigError(f"{what} has no `schema`, so this comfy-test did not write it.")
    refuse_later(what, version, kind.model_fields["schema_version"].default)
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{what} is damaged at `{'.'.join(map(str, first['loc']))}`: {first['msg']}.") from None


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a path to write to, which is renamed to `file` if the block succeeds and is removed if it fails."""
    draft = file.with_name(f".{file.name}.part")
    draft.unlink(missing_ok=True)  # A killed process may have left one, and a link must not be written through.
    try:
        yield draft
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
