"""Enforces the lane's disk limit, and reports when the lane reaches its limit on processes."""

from __future__ import annotations

import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comfy_test.runner.session import Session
from comfy_test.runner.targets.download_cache import tidy_download_cache
from comfy_test.runner.verdict.evidence import Evidence

_WRITABLE = ("/home/comfy", "/inbox", "/outbox", "/tmp", "/var/tmp", "/run/lock")
_POLL_SECONDS = 0.5
_GROUPS = (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/pids"))


def limit_disk(session: Session) -> None:
    """Start a thread that ends the lane if it writes more than its limit.

    Most of Docker's storage drivers have no quota to do that. Only a lane in a container has limits, and only there do
    all the writable folders belong to the lane.
    """
    if sys.platform == "linux" and session.job.limits.memory_bytes:
        threading.Thread(target=_watch, args=(session, time.time()), daemon=True).start()


def _watch(session: Session, since: float) -> None:
    """Wait until the lane has written too much, and then report that and exit.

    Counting the files is slow, so they are counted only after the disks, which others share, have lost that much space.
    """
    most = session.job.limits.disk_bytes
    folders = ["/outbox", *filter(None, [session.job.places.download_cache])]
    disks = {Path(folder).stat().st_dev: folder for folder in folders}.values()
    at_most, free = 0, [shutil.disk_usage(disk).free for disk in disks]
    while at_most <= most or (at_most := _written_since(since)) <= most:
        time.sleep(_POLL_SECONDS)
        before, free = free, [shutil.disk_usage(disk).free for disk in disks]
        at_most += sum(max(0, then - now) for then, now in zip(before, free, strict=True))
    try:
        message = f"The lane wrote over {most / 2**30:.3g} GiB to its disk during {session.level}, and was ended."
        hint = (
            "Write less, or declare large models so that they are mounted. If the pack needs more, raise --limit disk."
        )
        session.report(Evidence("disk-limit", message, hint))
        tidy_download_cache(session.job, session.target)
    finally:
        os._exit(1)  # The container ends with the runner, and so do the pack's processes.


def _written_since(since: float) -> int:
    return sum(
        {(file.st_dev, file.st_ino): file.st_blocks * 512 for file in _files() if file.st_ctime >= since}.values()
    )


def _files() -> Iterator[os.stat_result]:
    for parent, folders, names in (each for root in _WRITABLE for each in os.walk(root)):
        for name in (*folders, *names):
            with suppress(OSError):
                yield Path(parent, name).lstat()
    for descriptors in Path("/proc").glob("[0-9]*/fd"):  # A deleted file takes space for as long as it is open.
        with suppress(OSError):
            yield from (file for file in map(Path.stat, descriptors.iterdir()) if not file.st_nlink)


@contextmanager
def reporting_process_limit(session: Session) -> Iterator[None]:
    """Report an error if the lane reaches its limit on processes during the block.

    The code that fails at that limit says only `Resource temporarily unavailable`.
    """
    group = next((group for group in _GROUPS if (group / "pids.events").exists()), None)
    refusals = group and (group / "pids.events").read_bytes()
    try:
        yield
    finally:
        if group and (group / "pids.events").read_bytes() != refusals:
            most = (group / "pids.max").read_text("ascii").strip()
            limit = f"limit of {most}" if most.isdecimal() else "limit on"
            message = f"The lane met its {limit} processes and threads during {session.level}."
            hint = "End the processes and threads that the pack starts. If it needs so many, raise --limit processes."
            session.report(Evidence("too-many-processes", message, hint))
