"""What ComfyUI said while the scenarios ran, which has the trace of a route of the extension's that failed."""

from __future__ import annotations

from contextlib import suppress
from itertools import dropwhile

from pydantic import ValidationError

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Executor
from comfy_test.host.journal import Journal
from comfy_test.host.output.collect import received
from comfy_test.model.event import LadderEnded, LaneEntry, Log
from comfy_test.model.job import Job
from comfy_test.model.signing import verified


def pass_on_log(executor: Executor, job: Job, journal: Journal, since: float) -> None:
    """`since` is when the lane's levels ended, on the journal's clock. A log that can't be had changes no verdict."""
    with (
        suppress(BrokenError, FileNotFoundError, ValidationError),
        received(executor.get("lane", job.places.events), job.limits.output_bytes) as archive,
    ):
        member = archive.next()
        lines = (member and member.isreg() and archive.extractfile(member)) or ()
        entries = (LaneEntry.model_validate_json(verified(job.signing_key, line.rstrip()) or b"") for line in lines)
        held = dropwhile(lambda e: not isinstance(e.event, LadderEnded), entries)
        if first := next(held, None):
            for entry in held:
                if isinstance(entry.event, Log):
                    journal.emit(entry.event, min(since + entry.t - first.t, journal.now()))
