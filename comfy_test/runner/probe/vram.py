"""Reads torch's own count of VRAM, and under --vram-debug logs each model that ComfyUI loads or unloads."""

from __future__ import annotations

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any


def start_peak() -> None:
    """Reset torch's record of its peak VRAM on every GPU."""
    _over_devices("reset_peak_memory_stats")


def peak() -> int | None:
    """Return torch's peak VRAM in bytes since `start_peak`, or None if CUDA is not in use."""
    return _over_devices("max_memory_allocated")


def held() -> int | None:
    """Return the bytes of VRAM that torch holds, without garbage and cuBLAS's workspaces. Return None on the CPU."""
    gc.collect()
    if _over_devices("memory_allocated"):
        with suppress(AttributeError, RuntimeError):
            sys.modules["torch"]._C._cuda_clearCublasWorkspaces()
    return _over_devices("memory_allocated")


def _over_devices(function: str) -> int | None:
    """Sum a `torch.cuda` function over all GPUs. Return None if CUDA has not started, and never start it."""
    cuda = sys.modules["torch"].cuda
    with suppress(RuntimeError):  # After a node's illegal access, every call fails.
        if cuda.is_initialized():
            return sum(getattr(cuda, function)(index) or 0 for index in range(cuda.device_count()))
    return None


def log_models(wrap: Callable[[Any, str, Any], None], observing: Callable[[], Any]) -> None:
    """Wrap ComfyUI's loading and unloading of models, so that each prints a line with the VRAM in use."""

    @contextmanager
    def logged(verb: str, arguments: dict[str, Any]) -> Iterator[bool]:
        with observing():
            patcher = arguments["self"].model
            name, size = type(getattr(patcher, "model", patcher)).__name__, arguments["self"].model_memory()
        yield True
        with observing():
            now = _over_devices("memory_allocated") or 0
            print(f"[VRAM] {verb} {name} ({size / 2**20:.0f} MiB); torch now holds {now / 2**20:.0f} MiB", flush=True)

    loaded = sys.modules["comfy.model_management"].LoadedModel
    wrap(loaded, "model_load", functools.partial(logged, "Loaded"))
    wrap(loaded, "model_unload", functools.partial(logged, "Unloaded"))
