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
    conv_transpose3d scaled_dot_product_attention multi_head_attention_forward addbmm addmv addr prelu linalg_multi_dot
    linalg_vecdot
    """
)
"""The operations that autocast runs in 16 bits. Most CPUs are very slow at that, so they are computed in float32."""
_AUTOCAST_TO_FLOAT32 = name_set(
    """
    layer_norm group_norm softmax log_softmax softplus sum prod cumsum cumprod exp expm1 log log2 log10 log1p pow rpow
    rsqrt reciprocal norm normalize cdist cosine_similarity mse_loss l1_loss smooth_l1_loss huber_loss kl_div nll_loss
    cross_entropy binary_cross_entropy_with_logits softmin logsumexp square rdiv acos asin cosh sinh tan erfinv dist
    pdist pairwise_distance renorm linalg_norm linalg_vector_norm linalg_matrix_norm interpolate native_layer_norm
    multi_margin_loss
    """
)
_NORMS = name_set("layer_norm group_norm")
"""The operations for which the CPU accepts float32 weights with a 16-bit input, and CUDA does not."""
_AUTOCAST_TO_THE_WIDEST = name_set(
    "addcdiv addcmul atan2 bilinear cross dot vdot inner tensordot grid_sample index_put scatter_add"
)
_NO_16_BITS = name_set(
    """
    quantile nanquantile svd inverse pinverse qr cholesky cholesky_solve cholesky_inverse det logdet slogdet lu_solve
    triangular_solve cdist pdist polar ctc_loss
    """
)
"""The operations that CUDA refuses in 16 bits, besides those of `torch.linalg` and `torch.special`."""
_CHECKED_FFTS = {"fft": (-1,), "fft2": (-2, -1), "fftn": None}
"""The dimensions that each kind of FFT transforms when it gets no `dim` argument. None means every dimension."""


def run_on_device(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], given: list[Any]) -> Any:
    """Compute an operation of the simulated device on the CPU, with CUDA's dtypes. `given` lists its tensors."""
    if torch.is_autocast_enabled() and not _is_in_place(func) and (dtype := _autocast_dtype(name, given)):
        args, kwargs = _cast(args, kwargs, dtype)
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
    if is_mixed and not (is_on_device and _may_take_mixed_dtypes(func, name)):
        raise _mismatch(name, given)
    if not is_on_device or name in _NO_16_BITS or name.startswith(("linalg_", "special_")):
        raise fault(MismatchedDtypesError, f"`{name}` does not take 16-bit tensors", given)
    if name.startswith("fft_") or name == "stft":
        _check_fft(name, args, kwargs, given)
    # CUDA has a 16-bit kernel for this operation and the CPU does not, so the float32 result is used.
    if _is_in_place(func) and args:
        return args[0].copy_(wide_args[0])
    return _narrowed(result, dtypes[0])


def _mismatch(name: str, given: list[Any]) -> Exception:
    return fault(MismatchedDtypesError, f"Expected all tensors to have the same dtype in `{name}`", given)


def _may_take_mixed_dtypes(func: Any, name: str) -> bool:
    """Return whether CUDA may accept a mixture of dtypes that the CPU refuses."""
    is_of_an_extension = isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return name in ("batch_norm", "instance_norm") or (is_of_an_extension and torch.is_autocast_enabled())


def _check_fft(name: str, args: Sequence[Any], kwargs: dict[str, Any], given: list[Any]) -> None:
    """Raise if cuFFT refuses a 16-bit transform. It has no bfloat16, and float16 only for powers of two."""
    if given[0].dtype == torch.bfloat16:
        raise fault(MismatchedDtypesError, f"`{name}` does not take bfloat16 tensors", given)
    kind = name.removeprefix("fft_").lstrip("ir")
    if kind not in _CHECKED_FFTS or name.startswith("fft_irfft") or args[1:] or kwargs.get("n") or kwargs.get("s"):
        return
    dims = kwargs.get("dim", _CHECKED_FFTS[kind])
    dims = range(given[0].ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    if any(given[0].shape[dim].bit_count() != 1 for dim in dims):
        raise fault(MismatchedDtypesError, f"`{name}` takes float16 only for sizes that are powers of two", given)


def _is_in_place(func: Any) -> bool:
    name = getattr(func, "__name__", "")
    return name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))


def _autocast_dtype(name: str, given: list[Any]) -> Any:
    """Return the dtype to which autocast casts an operation's tensors, or None if it leaves them as they are."""
    if name in _AUTOCAST_TO_FLOAT32 or (
        name in _AUTOCAST_TO_THE_WIDEST and any(t.dtype == torch.float32 for t in given)
    ):
        return torch.float32
    if name not in _PRODUCTS:
        return None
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
