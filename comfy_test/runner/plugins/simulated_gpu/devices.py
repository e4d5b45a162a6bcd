"""CUDA's rules for the devices of an operation's tensors. Where a rule is uncertain, the operation is allowed.

tests/gpu/rules.py has a case for each rule, and tests/gpu/operations.py compares all operations with a real GPU.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .marks import fault, names_the_device, on_device, tensors_in, torch
from .protocol import GeneratorDeviceError, MixedDevicesError

MIXED = "Expected all tensors to be on the same device"


def name_set(text: str) -> frozenset[str]:
    """Return the set of the names in a text, which white space separates."""
    return frozenset(text.split())


_ELEMENTWISE = name_set(
    """
    add sub rsub mul div rdiv truediv rtruediv true_divide floordiv floor_divide remainder fmod pow rpow atan2 lt le gt
    ge eq ne and or xor iand ior ixor bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor minimum
    maximum where min max fmin fmax clamp_min clamp_max rmod copysign heaviside hypot ldexp xlogy float_power logaddexp
    nextafter gcd lcm bitwise_left_shift bitwise_right_shift lshift rshift mse_loss l1_loss smooth_l1_loss
    """
)
"""The torch functions that accept a 0-dimensional CPU tensor as a number, but never one that is on the device."""
_JOINING = name_set("cat concat concatenate stack hstack vstack dstack")
_CHECKS_EVERY_TENSOR = name_set(
    """
    clamp clip lerp addcmul addcdiv masked_fill masked_select masked_scatter gather scatter scatter_add scatter_reduce
    index_select index_add index_copy index_fill index_reduce take take_along_dim put embedding embedding_bag
    searchsorted bucketize bincount equal allclose isclose meshgrid matmul mm bmm addmm baddbmm einsum linear conv1d
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d layer_norm group_norm batch_norm rms_norm prelu
    cross_entropy nll_loss max_unpool1d max_unpool2d max_unpool3d
    """
)
"""The operations that refuse any CPU tensor with dimensions beside a tensor of the device.

Other operations may read a CPU tensor of integers, or one with a single value, as a size or a number.
"""
_FOLLOWS_THE_FIRST = name_set(
    """
    copy view_as expand_as reshape_as resize_as new new_tensor new_zeros new_ones new_full new_empty new_empty_strided
    module_load tensor_split ctc_loss slice_scatter select_scatter diagonal_scatter as_strided_scatter diff
    """
)
"""The operations that run on the device of their first tensor, wherever the other tensors are."""
_INDEXING = name_set("getitem setitem index_put")
_ONLY_ON_THE_CPU = name_set("histogram histogramdd")
_KEEPS_THE_DEVICE_OF_DATA = name_set("tensor as_tensor asarray")
_FACTORIES = name_set(
    """
    empty empty_strided zeros ones full eye arange range linspace logspace rand randn randint randperm scalar_tensor
    tril_indices triu_indices fft_fftfreq fft_rfftfreq hann_window hamming_window blackman_window bartlett_window
    kaiser_window
    """
)


def is_factory(name: str) -> bool:
    """Return whether an operation makes its tensor on torch's default device, unless it is given another."""
    return name in _FACTORIES or name in _KEEPS_THE_DEVICE_OF_DATA


def runs_on_device(full_name: str, args: Sequence[Any], on_gpu: list[Any], on_cpu: list[Any]) -> bool:
    """Return whether an operation with no `device` argument runs on the device. Raise where CUDA would.

    `on_gpu` and `on_cpu` are the operation's tensors on each device. `on_gpu` is never empty.
    """
    name = full_name.strip("_")
    if name in _FACTORIES:
        return False
    if name in _KEEPS_THE_DEVICE_OF_DATA:
        return bool(args) and args[0] is on_gpu[0]
    if name in _ONLY_ON_THE_CPU:
        raise fault(MixedDevicesError, f"`{name}` takes only tensors that are on the CPU", on_gpu)
    if not on_cpu:
        return True
    first_is_on_cpu = bool(args) and args[0] is on_cpu[0]
    if name in _FOLLOWS_THE_FIRST:
        return not first_is_on_cpu
    if name in _INDEXING:
        _check_indexing(name, args, on_gpu + on_cpu)
        return not first_is_on_cpu
    if name in _JOINING:
        is_mixed = any(tensor.shape != (0,) for tensor in on_cpu)
    elif name in _ELEMENTWISE:
        is_in_place = full_name == f"{name}_" or name in ("iand", "ior", "ixor")
        is_mixed = any(tensor.ndim for tensor in on_cpu) or (is_in_place and first_is_on_cpu)
    elif not any(tensor.ndim for tensor in on_gpu):  # torch reads a 0-dimensional tensor as a number.
        return not (first_is_on_cpu or any(tensor.ndim for tensor in on_cpu))
    elif name in _CHECKS_EVERY_TENSOR:
        is_mixed = any(tensor.ndim for tensor in on_cpu)
    else:
        is_mixed = any(tensor.numel() > 1 and tensor.is_floating_point() for tensor in on_cpu)
    if is_mixed:
        raise fault(MixedDevicesError, f"{MIXED} in `{name}`", on_cpu + on_gpu if first_is_on_cpu else on_gpu + on_cpu)
    return True


def _check_indexing(name: str, args: Sequence[Any], given: list[Any]) -> None:
    """Raise if an indexing operation mixes devices in a way that CUDA refuses.

    CPU indices work on any tensor, and only `tensor[...]` refuses others on a CPU tensor. An assignment to a
    slice may copy between devices, but one by index tensors may not.
    """
    target, indices = args[0], [tensor for tensor in tensors_in(args[1:2]) if tensor.ndim]
    if name != "index_put" and not on_device(target) and any(map(on_device, indices)):
        raise fault(MixedDevicesError, "The indices of a CPU tensor must be on the CPU too", given)
    for value in tensors_in(args[2:3]) if indices else ():
        if value.numel() > 1 and on_device(value) != on_device(target):
            raise fault(MixedDevicesError, f"{MIXED} in `{name}`", given)


def check_generator(name: str, generator: Any, is_on_device: bool, given: list[Any]) -> None:
    """Raise if a generator is not on the device on which its operation runs."""
    if isinstance(generator, torch.Generator) and names_the_device(generator.device) != is_on_device:
        wanted = "cuda" if is_on_device else "cpu"
        message = f"Expected a '{wanted}' device type for generator but found '{generator.device.type}' in `{name}`"
        raise fault(GeneratorDeviceError, message, given)
