"""A folder for clones and downloads that last as long as one command."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A file in it that can't be removed, as on Windows while it is open, is no reason to lose a verdict."""
    with tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as name:
        yield Path(name)
