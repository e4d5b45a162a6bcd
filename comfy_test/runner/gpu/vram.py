"""Samples VRAM through NVML, as the memory that the GPUs have in use minus what they used at the start.

A container can't get the figure for one process, so any other program that starts to use the GPU counts too.

Usage, on any Python with torch: python vram.py
The script fills 512 MiB and prints, as JSON, what NVML and torch measured. NVML's figure needs nvidia-ml-py.
"""

from __future__ import annotations

import json
import sys
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

_SECONDS = 0.05


class NoNvmlError(Exception):
    """Raised when NVML can't be used. The message gives the cause."""


class Meter:
    """Measures VRAM over time. All sizes are in bytes, and all times come from time.monotonic()."""

    def __init__(self) -> None:
        try:
            self._nvml = nvml = import_module("pynvml")
        except ImportError:
            raise NoNvmlError("nvidia-ml-py is not installed") from None
        try:
            nvml.nvmlInit()
            self._devices = [nvml.nvmlDeviceGetHandleByIndex(index) for index in range(nvml.nvmlDeviceGetCount())]
            self.driver = str(nvml.nvmlSystemGetDriverVersion())
            self.others = self._used()
        except nvml.NVMLError as error:
            raise NoNvmlError(str(error)) from None
        if not self._devices:
            raise NoNvmlError("it lists no GPU")
        self._lock = threading.Lock()
        self._readings: list[tuple[float, int]] = []

    @contextmanager
    def sampling(self) -> Iterator[None]:
        """Take readings in a background thread for the duration of the block."""
        over, self._readings = threading.Event(), []

        def sample() -> None:
            while not over.wait(_SECONDS):
                self._read()

        self._read()
        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        try:
            yield
        finally:
            over.set()
            sampler.join()

    def peak(self, start: float, end: float) -> int | None:
        """Return the highest reading between two times, or the first one after `start` if there is none between."""
        self._read()
        with self._lock:
            first = bisect_left(self._readings, start, key=_time)
            last = max(first + 1, bisect_right(self._readings, end, key=_time))
            return max((used for _, used in self._readings[first:last]), default=None)

    def _read(self) -> None:
        with self._lock, suppress(self._nvml.NVMLError):  # If the GPU is lost, the workflow fails anyway.
            self._readings.append((time.monotonic(), max(0, self._used() - self.others)))

    def _used(self) -> int:
        return sum(self._nvml.nvmlDeviceGetMemoryInfo(device).used for device in self._devices)


def _time(reading: tuple[float, int]) -> float:
    return reading[0]


def trial(torch: Any, size: int = 512 * 2**20) -> dict[str, Any]:
    """Fill `size` bytes of VRAM, and return the peaks that torch and NVML measured."""

    def fill() -> int:
        torch.zeros(size, dtype=torch.uint8, device="cuda").sum(dtype=torch.uint8).item()
        return int(torch.cuda.max_memory_allocated())

    torch.zeros(1, device="cuda").sum().item()  # This creates CUDA's context, which must not be measured.
    try:
        meter = Meter()
    except NoNvmlError as error:
        return {"filled": size, "torch_peak": fill(), "nvml_peak": None, "why": str(error)}
    with meter.sampling():
        start, by_torch = time.monotonic(), fill()
        return {"filled": size, "torch_peak": by_torch, "nvml_peak": meter.peak(start, float("inf"))}


if __name__ == "__main__":
    try:
        print(json.dumps(trial(import_module("torch"))))
    except (RuntimeError, AssertionError) as fault:
        print(json.dumps({"fault": str(fault).strip().splitlines()[0]}))
        sys.exit(3)
