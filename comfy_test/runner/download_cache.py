"""The wheels that earlier runs of this pack downloaded. Nothing else is kept, so that an install ends as it would."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comfy_test.runner.session import Session

# Left out are the indexes' answers, which would hide a new or withdrawn release, and all that was built from source,
# which would hide a missing compiler. pip asks the index again whatever it has kept.
_KEPT = {"uv": ("wheels-v", "archive-v", "CACHEDIR.TAG"), "pip": ("http",)}
_TIDYING_SECONDS = 120


@contextmanager
def download_cache(session: Session) -> Iterator[None]:
    folder = session.job.places.download_cache
    if folder is None:
        yield
        return
    import fcntl  # Windows lacks it, and only a Linux container has this cache.

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError, subprocess.SubprocessError):  # Another lane has it, or it is damaged. Do without.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            _tidy(Path(folder), session.job.places.uv)
            # Copies, so that a pack which edits an installed file doesn't edit the cache.
            places = {"UV_CACHE_DIR": f"{folder}/uv", "PIP_CACHE_DIR": f"{folder}/pip", "UV_LINK_MODE": "copy"}
            session.target.cache = places
        yield
    finally:
        session.target.cache = {}
        os.close(descriptor)


def _tidy(folder: Path, uv: str) -> None:
    for tool, kept in _KEPT.items():
        (folder / tool).mkdir(exist_ok=True)
        for part in (folder / tool).iterdir():
            if part.is_dir() and not part.name.startswith(kept):
                shutil.rmtree(part)
    # What only those parts referred to.
    prune = [uv, "cache", "prune", "--no-config", "--cache-dir", str(folder / "uv")]
    subprocess.run(prune, check=True, capture_output=True, timeout=_TIDYING_SECONDS)
