"""Every check, in the order that a run would meet it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from comfy_test.errors import BrokenError
from comfy_test.executors.engine import engine
from comfy_test.host.data import pins
from comfy_test.host.doctor.check import Check, tried
from comfy_test.host.doctor.machine import check_disk, check_gpus, describe_engine
from comfy_test.host.doctor.reach import check_sources
from comfy_test.host.images.wanted import Wanted


def examine(wanted: Sequence[Wanted]) -> Iterator[Check]:
    with ExitStack() as stack:
        client = None
        try:
            client = stack.enter_context(engine(wanted[0].lane.engine))
        except BrokenError as error:
            yield Check("engine", "failed", str(error))
        if client:
            yield tried("engine", partial(describe_engine, client))
        if client and wanted[0].lane.engine == "linux":  # These ask in a Linux container.
            yield check_disk(client, wanted)
            builds = [each.cuda for each in wanted if each.cuda] or list(pins().cuda_builds.values())
            yield from check_gpus(client, wanted[0], builds)
        yield from check_sources(client, wanted)
