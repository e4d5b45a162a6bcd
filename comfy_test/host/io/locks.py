"""A file lock that stops concurrent runs from building the same image twice."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from comfy_test.host.io.files import short_digest
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.settings.sources import cache_folder


@contextmanager
def building(tag: str, journal: Journal) -> Iterator[None]:
    """Hold the lock for `tag` within the block, and log a step if another run has it."""
    lock = FileLock(cache_folder() / "locks" / short_digest(tag.encode()))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        journal.step(f"Waiting for another run, which is making {tag}", kind="slow")
        lock.acquire(cancel_check=stop_if_asked)
    try:
        yield
    finally:
        lock.release()
