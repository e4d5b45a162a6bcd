"""Says when the lane's limit on processes was met. What then fails only says `Resource temporarily unavailable`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from comfy_test.model.finding import finding
from comfy_test.runner.session import Session

_GROUPS = (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/pids"))


@contextmanager
def minding_processes(session: Session) -> Iterator[None]:
    group = next((group for group in _GROUPS if (group / "pids.events").exists()), None)
    refusals = group and (group / "pids.events").read_bytes()
    try:
        yield
    finally:
        if group and (group / "pids.events").read_bytes() != refusals:
            most = (group / "pids.max").read_text("ascii").strip()
            limit = f"limit of {most}" if most.isdecimal() else "limit on"
            message = f"The lane met its {limit} processes and threads during {session.level}."
            hint = "End those that the pack starts. If it needs so many, raise --limit processes."
            session.report(finding("error", "too-many-processes", message, hint))
