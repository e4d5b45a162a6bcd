"""Marks the storages that are on the simulated device, and remembers the line of a pack that made each one.

Views, parameters and `.data =` share a storage, so they share its mark.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from .protocol import NotSimulatedError

torch: Any = import_module("torch")
DEVICE = torch.device("cuda", 0)
_MARK = "simulated_gpu"
_LIBRARIES = (str(Path(__file__).parent), str(Path(torch.__file__).parent))


@dataclass(eq=False)
class Origin:
    """The mark of a storage that a pack's code put on the device. It lives as long as that storage."""

    node: str | None
    file: str
    line: int
    size: int
    dtype: Any
    shape: Any


@dataclass
class _State:
    packs: str | None = None
    """The folder of the packs, if origins are to be recorded."""
    node: str | None = None
    """The type of the node that is running."""
    limit: str | None = None
    """A feature that this prompt used and the simulation lacks.

    Later faults may be caused by that, so they don't count.
    """


state = _State()
origins: weakref.WeakSet[Origin] = weakref.WeakSet()


def not_simulated(what: str) -> NotSimulatedError:
    """Record that the code used `what`, a feature that needs a real GPU, and return the error to raise."""
    state.limit = what
    return NotSimulatedError(what)


def fault(kind: type[Exception], message: str, tensors: Iterable[Any]) -> Exception:
    """Return the exception for a broken rule, whose message ends with the device and the dtype of each tensor."""
    if state.limit:
        return NotSimulatedError(state.limit)
    listed = ", ".join(dict.fromkeys(described(t.dtype, t.shape, on_device(t)) for t in tensors))
    return kind(f"{message} ({listed})" if listed else message)


def described(dtype: Any, shape: Any, is_on_device: bool) -> str:
    """Describe a tensor, such as `float16 [1, 4] on cuda:0`."""
    return f"{str(dtype).removeprefix('torch.')} {list(shape)} on {DEVICE if is_on_device else 'cpu'}"


def mark_of(tensor: Any) -> Origin | bool:
    """Return the origin of a tensor on the device, True if that is not known, or False for any other tensor."""
    try:
        return tensor.untyped_storage().__dict__.get(_MARK, False)  # type: ignore[no-any-return]
    except (NotImplementedError, RuntimeError):
        if tensor.layout is torch.strided:  # torch.vmap wraps a tensor and hides its storage, so the mark is lost.
            state.limit = "torch.vmap"
        return False


def on_device(tensor: Any) -> bool:
    """Return whether a tensor is on the simulated device."""
    return mark_of(tensor) is not False


def is_marked(storage: Any) -> bool:
    """Return whether an untyped storage is on the simulated device."""
    return _MARK in vars(storage)


def mark_storage(storage: Any) -> Any:
    """Put an untyped storage on the simulated device, and return it."""
    vars(storage)[_MARK] = True
    return storage


def mark(tensor: Any) -> Any:
    """Put a tensor's storage on the simulated device, and return the tensor."""
    try:
        storage = tensor.untyped_storage()
    except (NotImplementedError, RuntimeError):
        raise not_simulated("a tensor that is sparse, or is under torch.vmap") from None
    if _MARK not in storage.__dict__ and not tensor.is_meta:
        storage.__dict__[_MARK] = _origin(tensor, storage) or True
    return tensor


def _origin(tensor: Any, storage: Any) -> Origin | None:
    frame = sys._getframe().f_back
    while frame and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    if not (frame and state.packs and frame.f_code.co_filename.startswith(state.packs)):
        return None
    origin = Origin(state.node, frame.f_code.co_filename, frame.f_lineno, storage.nbytes(), tensor.dtype, tensor.shape)
    origins.add(origin)
    return origin


def names_the_device(device: Any) -> bool:
    """Return whether a `device` argument names the simulated device. Raise NotSimulatedError for a second GPU."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and device.index:
        raise not_simulated("a second GPU")
    return bool(device.type == "cuda")


def move(tensor: Any, to_device: bool, dtype: Any = None, copy: bool = False, memory_format: Any = None) -> Any:
    """Return a tensor on the device or on the CPU. As in torch, it is the same tensor if nothing has to change."""
    if to_device and type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise not_simulated(f"the tensor subclass {type(tensor).__name__}")
    if tensor.is_meta:
        return torch.Tensor.to(tensor, "cpu")  # This raises, because there are no values to copy.
    copy = copy or to_device != on_device(tensor)
    layout = memory_format or torch.preserve_format
    moved = torch.Tensor.to(tensor, dtype or tensor.dtype, copy=copy, memory_format=layout)
    return mark(moved) if to_device else moved


def tensors_in(values: Iterable[Any]) -> list[Any]:
    """Return the tensors among some values, and those in the lists and tuples among them."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found
