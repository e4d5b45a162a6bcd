"""Makes `torch.cuda` describe the simulated device, and refuses what only a real GPU can do."""

from __future__ import annotations

import copy
import functools
import threading
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from . import mode
from .marks import (
    DEVICE,
    is_marked,
    mark_storage,
    names_the_device,
    not_simulated,
    on_device,
    origins,
    tensors_in,
    torch,
)

_MEMORY = 24 * 2**30
_CARD = SimpleNamespace(name="Simulated GPU", major=8, minor=6, total_memory=_MEMORY, multi_processor_count=1)
"""The properties of the simulated GPU. Compute capability 8.6 has fp16 and bf16, but no fp8 arithmetic."""
_ANSWERS = {
    "is_available": True,
    "device_count": 1,
    "current_device": 0,
    "get_device_properties": _CARD,
    "get_device_name": _CARD.name,
    "get_device_capability": (_CARD.major, _CARD.minor),
    "get_allocator_backend": "native",
    "is_bf16_supported": True,
    "is_current_stream_capturing": False,
    "memory_summary": "The GPU is simulated.",
    **dict.fromkeys(("synchronize", "empty_cache", "ipc_collect", "set_device", "set_rng_state", "set_rng_state_all")),
    **dict.fromkeys(("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_accumulated_memory_stats")),
}
_REFUSED = {
    "_lazy_init": "the CUDA driver",
    **dict.fromkeys(("current_stream", "default_stream"), "CUDA streams"),
}
_REFUSED_CLASSES = {"Stream": "CUDA streams", "Event": "CUDA events", "CUDAGraph": "CUDA graphs"}
_SERIALIZER_PRIORITY = 5
"""The priority of the hooks that save and load a storage of the device. It puts them before torch's own hooks."""
_Generator = torch.Generator


class _AnyGenerator(type(_Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _Generator)


class Generator(_Generator, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    """A CPU generator whose `device` is the one that the caller asked for."""

    def __new__(cls, device: Any = "cpu") -> Any:
        """Make a generator of the CPU, whatever the device."""
        return super().__new__(cls)

    def __init__(self, device: Any = "cpu") -> None:
        self._device = DEVICE if device is not None and names_the_device(device) else torch.device("cpu")

    @property
    def device(self) -> Any:
        """The device that the generator was made for."""
        return self._device


@functools.cache
def switch_on() -> None:
    """Simulate the device in the calling thread, and in every thread that starts later."""
    _describe_the_device()
    _refuse_the_rest()
    torch.Generator = Generator
    torch.serialization.register_package(
        _SERIALIZER_PRIORITY,
        lambda storage: str(DEVICE) if is_marked(storage) else None,
        lambda storage, location: mark_storage(storage) if location.startswith("cuda") else None,
    )
    start = vars(threading.Thread)["_bootstrap_inner"]

    def start_in_the_mode(thread: threading.Thread) -> None:
        mode.enter()
        start(thread)

    threading.Thread._bootstrap_inner = start_in_the_mode  # type: ignore[attr-defined]
    mode.enter()


def _used(*_: Any, **__: Any) -> int:
    return sum(origin.size for origin in list(origins))


def _describe_the_device() -> None:
    def constant(answer: Any) -> Callable[..., Any]:
        return lambda *_, **__: answer

    counters = ("memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved")
    statistics = [
        f"{kind}_bytes.all.{when}" for kind in ("reserved", "active", "allocated") for when in ("current", "peak")
    ]
    functions: dict[str, Any] = {
        **{name: constant(answer) for name, answer in _ANSWERS.items()},
        **dict.fromkeys(counters, _used),
        "memory_stats": lambda *_, **__: dict.fromkeys(statistics, _used()),
        "mem_get_info": lambda *_, **__: (max(0, _MEMORY - _used()), _MEMORY),
        "get_rng_state": lambda *_, **__: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
    }
    for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
        vars(module).update({name: function for name, function in functions.items() if name in vars(module)})
    torch.cuda.device.__init__ = torch.cuda.device.__enter__ = torch.cuda.device.__exit__ = constant(None)
    torch.version.cuda = torch.version.cuda or "12.8"


def _refusal(what: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> Any:
        raise not_simulated(what)

    return refuse


def _refuse_the_rest() -> None:
    vars(torch.cuda).update({name: _refusal(what) for name, what in _REFUSED.items()})
    for name, what in _REFUSED_CLASSES.items():
        getattr(torch.cuda, name).__new__ = _refusal(what)
    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        kind.__call__ = _only_on_the_cpu(kind.__call__)
    torch.compile = _compile


def _only_on_the_cpu(call: Any) -> Callable[..., Any]:
    """Wrap a TorchScript call so that it refuses tensors of the device, as the simulation can't see its operations."""

    def checked(script: Any, *args: Any, **kwargs: Any) -> Any:
        if any(map(on_device, tensors_in((*args, *kwargs.values())))):
            raise not_simulated("TorchScript")
        return call(script, *args, **kwargs)

    return checked


def _compile(model: Any = None, **_: Any) -> Any:
    """Replace `torch.compile`.

    The result raises NotSimulatedError only when it is called, as torch compiles only then.
    """
    if model is None:
        return _compile
    if not isinstance(model, torch.nn.Module):
        return functools.wraps(model)(_refusal("torch.compile"))
    compiled = copy.copy(model)
    compiled.forward = _refusal("torch.compile")
    return compiled
