"""Samples the server's RAM, CPU and VRAM while a workflow runs."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import psutil

from comfy_test.model.event import Sampled
from comfy_test.runner.process.child import Child
from comfy_test.runner.session import Session

_GIB = 2**30


@contextmanager
def sampled(session: Session, server: Child, began: float) -> Iterator[None]:
    """Emit the server's resource use once a second during the block, and once more at its end.

    Times are counted from `began`, which is when the video starts.
    """
    # psutil sees the host's memory, not the container's limit.
    total = round((session.job.limits.memory_bytes or psutil.virtual_memory().total) / _GIB, 1)
    over, meter = threading.Event(), session.meter

    def sample() -> None:
        then, (_, used) = time.monotonic(), usage_of(server)
        cores, ending, since = 0.0, False, then
        while True:
            now, (ram, cpu) = time.monotonic(), usage_of(server)
            if now - then > 0.1:  # The kernel counts in hundredths of a second.
                cores, then, used = max(0, cpu - used) / (now - then), now, cpu
            if ram:
                at, gib = round(now - began, 2), round(ram / _GIB, 3)
                vram, since = gib_of(meter.peak(since, now) if meter else None), now
                session.events.emit(
                    Sampled(at=at, ram_gb=gib, cpu_cores=round(cores, 2), total_ram_gb=total, vram_gb=vram)
                )
            if ending:
                return
            ending = over.wait(1 - (time.monotonic() - began) % 1)

    sampler = threading.Thread(target=sample, daemon=True)
    with meter.sampling() if meter else nullcontext():
        sampler.start()
        try:
            yield
        finally:
            over.set()
            sampler.join()


def gib_of(size: int | None) -> float | None:
    """Convert bytes to GiB with three decimals. None stays None."""
    return None if size is None else round(size / _GIB, 3)


def kept_memory(server: Child) -> int:
    """Return the bytes of RAM that the server's processes use, without mapped files, which the kernel manages."""
    total = 0
    for process in server.process_tree():
        with suppress(psutil.Error):
            memory = process.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def usage_of(server: Child) -> tuple[int, float]:
    """Return the bytes of RAM and the seconds of processor time that the server's processes have used."""
    ram, cpu = 0, 0.0
    for process in server.process_tree():
        with suppress(psutil.Error):
            ram += process.memory_info().rss
            cpu += sum(process.cpu_times()[:4])
    return ram, cpu
