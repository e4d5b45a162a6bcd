"""Inspects the values that pass between nodes."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterator
from typing import Any

Problem = tuple[str, bool, str]
"""A fault in a value: the finding's code, whether most nodes accept the value anyway, and what is wrong."""

_MOST_ELEMENTS = 1 << 22
_MOST_ITEMS = 2000
_MOST_INPUTS = 60
_DEPTH = 5


def fingerprint(value: Any, depth: int = 0) -> Any:
    """Return a summary of a value that differs after the value is changed in place.

    Only tensors, arrays and containers are inspected. Any other object is represented by its identity.
    """
    torch, numpy = sys.modules["torch"], sys.modules["numpy"]
    if is_plain_tensor(value):
        flat = value.detach().reshape(-1)
        # The stride is odd, so that the sample of a large image doesn't miss whole channels or columns.
        sample = flat[:: len(flat) // _MOST_ELEMENTS * 6 + 1].contiguous().cpu()
        return tuple(value.shape), zlib.crc32(sample.view(torch.uint8).numpy()) if len(sample) else 0
    if type(value) is numpy.ndarray and not value.dtype.hasobject:
        return value.shape, zlib.crc32(value.flat[:: value.size // _MOST_ELEMENTS * 6 + 1].tobytes())
    if depth < _DEPTH and type(value) in (list, tuple):
        return len(value), [fingerprint(item, depth + 1) for item in value[:_MOST_ITEMS]]
    if depth < _DEPTH and type(value) is dict:
        return len(value), {key: fingerprint(item, depth + 1) for key, item in list(value.items())[:_MOST_ITEMS]}
    return repr(value) if type(value) in (int, float, str, bool) else id(value)


def patches_of(values: Any) -> list[Any]:
    """Return the names of what is patched in each MODEL or CLIP among the values. Sampling changes none of them."""
    base = sys.modules["comfy.model_patcher"].ModelPatcher
    patchers = (vars(value).get("patcher") if type(value).__name__ == "CLIP" else value for value in values)

    def names(table: Any, depth: int = 0) -> Any:
        if type(table) is dict and depth < _DEPTH:
            return {key: inner for key, value in table.items() if (inner := names(value, depth + 1))}
        return len(table) if type(table) is list else callable(table) and id(table)

    own = (each for each in patchers if issubclass(type(each), base))
    return [(names(each.model_options), names(each.object_patches), names(each.patches)) for each in own]


def has_nan(value: Any, depth: int = 0) -> bool:
    """Return whether a tensor, or any tensor in a container, holds NaN or infinity."""
    if is_plain_tensor(value):
        if not value.is_floating_point() or value.element_size() < 2 or not value.numel():
            return False
        # The minimum and maximum are finite only if all values are, and finding them does not copy a large batch.
        return not all(end.isfinite() for end in value.aminmax())
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    return depth < _DEPTH and any(has_nan(item, depth + 1) for item in list(items)[:_MOST_ITEMS])


def problems_as(kind: str, value: Any) -> Iterator[Problem]:
    """Yield the ways in which a value does not match the type that its node declares."""
    if kind == "IMAGE":
        yield from _image(value)
    elif kind == "MASK":
        yield from _mask(value)
    elif kind == "LATENT":
        samples = value.get("samples") if isinstance(value, dict) else None
        if samples is None:
            lack = "has no" if type(value) is dict else f"is {summary(value)}, not a dict with"
            yield "wrong-shape", False, f"{lack} `samples`"
        elif is_plain_tensor(samples) and samples.ndim < 3:
            yield "wrong-shape", False, f"has samples of shape {list(samples.shape)}, not [batch, channels, ...]"
    elif kind == "AUDIO":
        yield from _audio(value)


def summary(value: Any) -> str:
    """Describe a value's type and shape for a message, such as `a Tensor of shape [1, 64, 64]`."""
    shape = getattr(value, "shape", None) if type(value).__module__.startswith(("torch", "numpy")) else None
    return f"a {type(value).__name__}" + (f" of shape {list(shape)}" if shape is not None else "")


def inputs_of(inputs: dict[str, Any]) -> dict[str, str | None]:
    """Describe the type and shape of each input of a call. None stands for a link that delivered an empty list."""
    described: dict[str, str | None] = {}
    for name, values in list(inputs.items())[:_MOST_INPUTS]:
        several = f" (and {len(values) - 1} more)" if len(values) > 1 else ""
        described[name] = _described(values[0]) + several if len(values) else None
    return described


def _described(value: Any, depth: int = 0) -> str:
    """Describe a value without showing any text in it, which may be a secret."""
    if is_plain_tensor(value):
        return f"{str(value.dtype).removeprefix('torch.')} tensor {list(value.shape)} on {value.device}"
    if value is None or type(value) in (bool, float) or (type(value) is int and value.bit_length() <= 64):
        return repr(value)
    if type(value) is dict and not depth:
        tensors = [f"{key}: {_described(item, 1)}" for key, item in list(value.items())[:8] if is_plain_tensor(item)]
        return f"dict with {', '.join(tensors)}" if tensors else f"dict of length {len(value)}"
    if type(value) in (str, list, tuple):
        return f"{type(value).__name__} of length {len(value)}"
    return summary(value).removeprefix("a ")


def is_empty(value: Any) -> bool:
    """Return whether a value is one that nodes return for an output that they leave out, such as `{}` or 0."""
    if type(value) is dict and all(each is None for each in value.values()):
        return True
    return type(value) in (list, tuple, str, int, float, bool) and not value


def _image(value: Any) -> Iterator[Problem]:
    if not isinstance(value, sys.modules["torch"].Tensor):
        # A list of images of different sizes works in a preview, which only iterates over it.
        yield "wrong-shape", isinstance(value, list), f"is {summary(value)}, not a tensor"
    elif value.ndim != 4 or value.shape[-1] > 4:
        # An image with extra channels still has them last, where one with its channels first has its width.
        stacked = value.ndim == 4 and value.shape[3] < min(value.shape[1:3])
        yield "wrong-shape", stacked, f"has shape {list(value.shape)}, not [batch, height, width, channels]"
    elif not value.is_floating_point() or value.element_size() > 4:
        yield "wrong-dtype", True, f"is {value.dtype}, not float32"


def _mask(value: Any) -> Iterator[Problem]:
    if not isinstance(value, sys.modules["torch"].Tensor):
        yield "wrong-shape", False, f"is {summary(value)}, not a tensor"
    elif value.ndim != 3:
        # Most of ComfyUI's nodes reshape to [-1, height, width], which gets these two forms right.
        tolerated = value.ndim == 2 or (value.ndim == 4 and value.shape[1] == 1 and value.shape[-1] != 1)
        yield "wrong-shape", tolerated, f"has shape {list(value.shape)}, not [batch, height, width]"
    elif not value.is_floating_point() or value.element_size() > 4:
        yield "wrong-dtype", True, f"is {value.dtype}, not float32"


def _audio(value: Any) -> Iterator[Problem]:
    if not hasattr(value, "keys"):
        yield "wrong-shape", False, f"is {summary(value)}, not a dict with `waveform` and `sample_rate`"
    elif type(value) is dict:  # Another kind of mapping may do work when it is read.
        if missing := [key for key in ("waveform", "sample_rate") if key not in value]:
            yield "wrong-shape", False, f"has no `{missing[0]}`"
        elif getattr(value["waveform"], "ndim", None) != 3:
            yield "wrong-shape", False, f"has {summary(value['waveform'])} as waveform, not [batch, channels, samples]"


def is_plain_tensor(value: Any) -> bool:
    """Return whether a value is an ordinary dense tensor, whose data can be read without side effects."""
    torch = sys.modules["torch"]
    if type(value) is not torch.Tensor:
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_nested or value.is_quantized)
