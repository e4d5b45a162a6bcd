"""Observes the use of a GPU: a pack's requests for a device, torch's count of VRAM, and the models that are loaded."""

from __future__ import annotations

import functools
import gc
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .channel import Channel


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


class DeviceRequests:
    """Emits the first request for a device in each prompt, and the first one that a pack makes as it is imported."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._emitted: set[bool] = set()
        self._watch(sys.modules["comfy.model_management"], "get_torch_device")
        self._watch(sys.modules["torch"].cuda, "is_available")

    @contextmanager
    def prompt(self, _: dict[str, Any]) -> Iterator[bool]:
        """Forget the requests of earlier prompts. Use it with `wrap`."""
        self._emitted.discard(False)
        yield True

    def _watch(self, module: Any, name: str) -> None:
        original = getattr(module, name)

        @functools.wraps(original)
        def watched(*arguments: Any, **named: Any) -> Any:
            with self._channel.observing():
                self._asked([frame.f_code for frame, _ in traceback.walk_stack(sys._getframe(1))])
            return original(*arguments, **named)

        setattr(module, name, watched)

    def _asked(self, stack: list[Any]) -> None:
        own = [code for code in stack if self._channel.in_a_pack(code.co_filename)]
        on_import = any(code.co_name == "<module>" for code in own)
        # Many libraries ask as they are imported, which says nothing about the pack.
        if own and on_import not in self._emitted and (stack[0] is own[0] or not on_import):
            self._emitted.add(on_import)
            self._channel.emit("device_asked", on_import=on_import)
