"""What ComfyUI did while the scenarios ran: its log, with the trace of any route that failed, and the nodes it ran."""

from __future__ import annotations

import json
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


def nodes_that_ran(executor: Executor, job: Job) -> tuple[str, ...]:
    """From the probe's record of the lane's first and only ComfyUI."""
    with (
        suppress(BrokenError, FileNotFoundError, ValueError, LookupError, TypeError),
        received(executor.get("lane", f"{job.places.work}/probe-1"), job.limits.output_bytes) as archive,
    ):
        member = archive.next()
        lines = (member and member.isreg() and archive.extractfile(member)) or ()
        started = (json.loads(line) for line in lines if line.startswith(b'{"kind": "node_started"'))
        return tuple(dict.fromkeys(str(each["node"]) for each in started))
    return ()
