"""All checks of `doctor`, in the order in which a run needs their subjects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.engine import engine
from comfy_test.host.features.doctor.connectivity import check_sources
from comfy_test.host.features.doctor.machine import Check, check_disk, check_gpus, describe_engine, run_check
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.settings.data import pins


def examine(spec: Sequence[ImageSpec]) -> Iterator[Check]:
    """Yield the checks of the engine, disk, GPUs and sources for these images."""
    with ExitStack() as stack:
        client = None
        try:
            client = stack.enter_context(engine(spec[0].lane.engine))
        except BrokenError as error:
            yield Check("engine", "failed", str(error))
        if client:
            yield run_check("engine", partial(describe_engine, client))
        if client and spec[0].lane.engine == "linux":  # The checks of the disk and the GPUs run in a Linux container.
            yield check_disk(client, spec)
            builds = [each.cuda for each in spec if each.cuda] or list(pins().cuda_builds.values())
            yield from check_gpus(client, spec[0], builds)
        yield from check_sources(client, spec)
