"""The torch function mode that sees every operation, applies CUDA's rules to it, and marks its results."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from . import devices, dtypes
from .marks import DEVICE, fault, mark, move, names_the_device, not_simulated, on_device, tensors_in, torch
from .protocol import NumpyConversionError

_Tensor = torch.Tensor
_default_device = import_module("torch.utils._device")
_thread = threading.local()


class _Mode(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if special := _SPECIAL.get(func):
            return special(*args, **kwargs) if kwargs else special(*args)
        return _run(func, args, kwargs or {})


def enter() -> None:
    """Simulate the device in the calling thread from now on. Torch keeps its modes for each thread."""
    if not vars(_thread).get("has_entered"):
        _thread.has_entered = True
        _Mode().__enter__()


def _run(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    full_name = getattr(func, "__name__", "")
    name, given = full_name.strip("_"), tensors_in((*args, *kwargs.values()) if kwargs else args)
    on_gpu, on_cpu = [], []
    for tensor in given:
        if on_device(tensor):
            on_gpu.append(tensor)
        elif not tensor.is_meta:
            on_cpu.append(tensor)
    device = kwargs.get("device")
    if device is None and _default_device.CURRENT_DEVICE and devices.is_factory(name):
        device = _default_device.CURRENT_DEVICE
    if device is not None:
        is_on_device = names_the_device(device)
        kwargs = kwargs | {"device": "cpu"} if is_on_device else kwargs
    elif kwargs.get("out") is not None and devices.is_factory(name):
        is_on_device = on_device(kwargs["out"])
    else:
        is_on_device = bool(on_gpu) and devices.runs_on_device(full_name, args, on_gpu, on_cpu)
    if kwargs.get("pin_memory"):
        kwargs = kwargs | {"pin_memory": False}
    if (generator := kwargs.get("generator")) is not None:
        devices.check_generator(name, generator, is_on_device, given)
    if name in ("as_tensor", "asarray"):  # These may return their argument, or share an array's memory.
        return move(func(*args, **kwargs), is_on_device) if is_on_device or on_gpu else func(*args, **kwargs)
    if not is_on_device:
        return dtypes.run_checked(func, name, args, kwargs, given, is_on_device=False)
    result = dtypes.run_on_device(func, name, args, kwargs, given)
    for tensor in tensors_in((result,)):
        if not any(tensor.untyped_storage() is other.untyped_storage() for other in on_cpu):
            mark(tensor)
    return result


def _to(tensor: Any, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
    other = args[0] if args else kwargs.get("other", kwargs.get("tensor"))
    if len(args) == (3 if isinstance(other, (_Tensor, torch.dtype)) else 4):  # The last of these is `copy`.
        args, copy = args[:-1], args[-1]
    if isinstance(other, _Tensor):
        return _Tensor.to(tensor, other) if other.is_meta else move(tensor, on_device(other), other.dtype, copy)
    device, dtype, _, memory_format = _parse_to(*args, **kwargs)
    if (device is None and tensor.is_meta) or (device is not None and device.type not in ("cpu", "cuda")):
        return _Tensor.to(tensor, *args, copy=copy, **kwargs)
    return move(tensor, on_device(tensor) if device is None else names_the_device(device), dtype, copy, memory_format)


def _parse_to(*args: Any, **kwargs: Any) -> Any:
    if args and type(args[0]) is int:
        args = (_device(args[0]), *args[1:])
    if type(kwargs.get("device")) is int:
        kwargs["device"] = _device(kwargs["device"])
    return torch._C._nn._parse_to(*args, **kwargs)


def _device(*args: Any, **kwargs: Any) -> Any:
    """Make a `torch.device`. A CPU build of torch refuses a bare number, so a number is turned into `cuda:N`."""
    return torch.device("cuda", *args) if len(args) == 1 and type(args[0]) is int else torch.device(*args, **kwargs)


def _cuda(tensor: Any, device: Any = None, *_: Any, **named: Any) -> Any:
    return move(tensor, names_the_device(device or DEVICE), memory_format=named.get("memory_format"))


def _type(tensor: Any, dtype: Any = None, *_: Any, **__: Any) -> Any:
    if dtype is None:
        return tensor.type().replace("torch.", "torch.cuda.") if on_device(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    return move(tensor, ".cuda." in name, tensor.new_empty(0).type(name.replace(".cuda.", ".")).dtype)


def _as_array(convert: Any) -> Callable[..., Any]:
    def checked(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if on_device(tensor) and not kwargs.get("force"):
            raise fault(NumpyConversionError, "NumPy can't read a tensor that is on the GPU", [tensor])
        if tensor.dtype == torch.bfloat16:
            raise fault(NumpyConversionError, "NumPy has no bfloat16", [tensor])
        return convert(move(tensor, False) if on_device(tensor) else tensor, *args, **kwargs)

    return checked


def _dlpack(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if on_device(tensor):
        raise not_simulated("sharing a tensor's memory with another library")
    return tensor.__dlpack__(*args, **kwargs)


def _gradients(outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Compute gradients, each of which is on the device of its input."""
    found = torch.autograd.grad(outputs, inputs, *args, **kwargs)
    pairs = zip(found, tensors_in((inputs,)), strict=False)
    return tuple(each if each is None else move(each, on_device(wrt)) for each, wrt in pairs)


def _packed(data: Any, *args: Any, **kwargs: Any) -> Any:
    """Pack a padded sequence, whose batch sizes stay on the CPU."""
    packed, sizes = torch._pack_padded_sequence(data, *args, **kwargs)
    return move(packed, on_device(data)), sizes


_UNTOUCHED = (
    *(getter.__get__ for getter in (_Tensor.shape, _Tensor.dtype, _Tensor.ndim, _Tensor.layout, _Tensor.is_meta)),
    *(setter.__set__ for setter in (_Tensor.data, _Tensor.grad)),
    *(_Tensor.size, _Tensor.dim, _Tensor.numel, _Tensor.untyped_storage, _Tensor.set_, _Tensor.is_same_size),
    *(_Tensor.is_set_to, _Tensor.backward, torch.autograd.backward, torch._has_compatible_shallow_copy_type),
    *(torch.result_type, torch.broadcast_tensors, torch.atleast_1d, torch.atleast_2d, torch.atleast_3d),
)
"""The torch functions that need no device check, as they allocate nothing and take tensors of any device."""
_SPECIAL: dict[Any, Callable[..., Any]] = {
    **{func: func for func in _UNTOUCHED},
    _Tensor.device.__get__: lambda tensor: DEVICE if on_device(tensor) else tensor.device,
    _Tensor.is_cuda.__get__: on_device,
    _Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not on_device(tensor),
    _Tensor.get_device: lambda tensor: 0 if on_device(tensor) else -1,
    _Tensor.to: _to,
    _Tensor.type_as: _to,
    _Tensor.type: _type,
    _Tensor.cuda: _cuda,
    _Tensor.cpu: lambda tensor, memory_format=None: move(tensor, False, memory_format=memory_format),
    _Tensor.pin_memory: lambda tensor, *_, **__: tensor,
    _Tensor.numpy: _as_array(_Tensor.numpy),
    _Tensor.__array__: _as_array(_Tensor.__array__),
    _Tensor.__dlpack__: _dlpack,
    torch.device: _device,
    torch._C._nn._parse_to: _parse_to,
    torch.autograd.grad: _gradients,
    torch._pack_padded_sequence: _packed,
}
