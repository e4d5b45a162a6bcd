"""CUDA's rules for 16-bit dtypes and for autocast, applied to operations that the CPU computes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .devices import name_set
from .marks import fault, tensors_in, torch
from .protocol import MismatchedDtypesError

HALVES = (torch.float16, torch.bfloat16)

_PRODUCTS = name_set(
    """
    linear matmul rmatmul mm bmm mv addmm baddbmm einsum conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d scaled_dot_product_attention multi_head_attention_forward
    """
)
"""The operations that autocast runs in 16 bits. Most CPUs are very slow at that, so they are computed in float32."""
_AUTOCAST_TO_FLOAT32 = name_set(
    """
    layer_norm group_norm softmax log_softmax softplus sum prod cumsum cumprod exp expm1 log log2 log10 log1p pow rpow
    rsqrt reciprocal norm normalize cdist cosine_similarity mse_loss l1_loss
    """
)
_NORMS = name_set("layer_norm group_norm")
"""The operations for which the CPU accepts float32 weights with a 16-bit input, and CUDA does not."""
_NEEDS_ONE_DTYPE = _PRODUCTS | _NORMS | name_set("dot tensordot grid_sample index_put setitem index_add scatter lerp")
_NO_16_BITS = name_set(
    """
    quantile nanquantile svd inverse linalg_svd linalg_inv linalg_solve linalg_eigh linalg_cholesky linalg_qr linalg_det
    """
)


def run_on_device(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], given: list[Any]) -> Any:
    """Compute an operation of the simulated device on the CPU, with CUDA's dtypes. `given` lists its tensors."""
    if torch.is_autocast_enabled() and (name in _PRODUCTS or name in _AUTOCAST_TO_FLOAT32) and not _is_in_place(func):
        args, kwargs = _cast(args, kwargs, _autocast_dtype() if name in _PRODUCTS else torch.float32)
        given = tensors_in((*args, *kwargs.values()))
    if name in _PRODUCTS or name in _NORMS:
        dtypes = {tensor.dtype for tensor in given if tensor.is_floating_point()}
        if len(dtypes) > 1 and name in _NORMS and not dtypes.isdisjoint(HALVES):
            raise _mismatch(name, given)
        if len(dtypes) == 1 and (dtype := dtypes.pop()) in HALVES and "out" not in kwargs and not _is_in_place(func):
            args, kwargs = _cast(args, kwargs, torch.float32)
            return _narrowed(func(*args, **kwargs), dtype)
    return run_checked(func, name, args, kwargs, given, is_on_device=True)


def run_checked(
    func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], given: list[Any], is_on_device: bool
) -> Any:
    """Run an operation. If it fails on 16-bit tensors and works on float32, find out whether CUDA would fail too."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        dtypes = [tensor.dtype for tensor in given if tensor.is_floating_point()]
        if set(dtypes).isdisjoint(HALVES) or "out" in kwargs:
            raise
        wide_args, wide_kwargs = _cast(args, kwargs, torch.float32)
        try:
            result = func(*wide_args, **wide_kwargs)
        except RuntimeError:
            raise error from None
    is_mixed = len(set(dtypes)) > 1
    is_autocast = is_on_device and torch.is_autocast_enabled() and name not in ("setitem", "index_put")
    if is_mixed and not is_autocast and (name in _NEEDS_ONE_DTYPE or not is_on_device):
        raise _mismatch(name, given)
    if not is_on_device or (not is_autocast and (name in _NO_16_BITS or _is_bfloat16_fft(name, dtypes))):
        raise fault(MismatchedDtypesError, f"`{name}` does not take 16-bit tensors", given)
    # CUDA has a 16-bit kernel for this operation and the CPU does not, so the float32 result is used.
    if _is_in_place(func) and args:
        return args[0].copy_(wide_args[0])
    return result if is_mixed or is_autocast else _narrowed(result, dtypes[0])


def _mismatch(name: str, given: list[Any]) -> Exception:
    return fault(MismatchedDtypesError, f"Expected all tensors to have the same dtype in `{name}`", given)


def _is_bfloat16_fft(name: str, dtypes: list[Any]) -> bool:
    return name.startswith("fft_") and torch.bfloat16 in dtypes


def _is_in_place(func: Any) -> bool:
    name = getattr(func, "__name__", "")
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def _autocast_dtype() -> Any:
    return torch.get_autocast_dtype("cuda") if hasattr(torch, "get_autocast_dtype") else torch.get_autocast_gpu_dtype()


def _cast(args: Sequence[Any], kwargs: dict[str, Any], dtype: Any) -> tuple[list[Any], dict[str, Any]]:
    def one(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.to(dtype) if value.dtype in (*HALVES, torch.float32) else value
        return type(value)(map(one, value)) if type(value) in (list, tuple) else value

    return list(map(one, args)), {key: value if key == "out" else one(value) for key, value in kwargs.items()}


def _narrowed(result: Any, dtype: Any) -> Any:
    if isinstance(result, torch.Tensor):
        return result.to(dtype) if result.dtype == torch.float32 else result
    return type(result)([_narrowed(each, dtype) for each in result]) if isinstance(result, (list, tuple)) else result
