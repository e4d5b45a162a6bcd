"""Classifies an exception as a broken rule of CUDA, or as a feature that the simulated GPU lacks."""

from __future__ import annotations

import re
from pathlib import Path

from comfy_test.model.codes import Code
from comfy_test.runner.observations import Raised
from comfy_test.runner.plugins.simulated_gpu import protocol

USE_A_REAL_GPU = "The simulated GPU can't run that. Test it on a CUDA lane."
CUDA_RULES: dict[str, tuple[Code, str]] = {
    protocol.MixedDevicesError.__name__: (
        "mixed-devices",
        "Make each tensor on the device of the others, with `device=x.device`, or move it with `.to(x.device)`.",
    ),
    protocol.GeneratorDeviceError.__name__: (
        "generator-device",
        "Draw the numbers on the CPU with a CPU generator, and then move them. A seed then gives the same everywhere.",
    ),
    protocol.MismatchedDtypesError.__name__: (
        "mismatched-dtypes",
        "On a GPU, models run in float16 or bfloat16. Convert with `.to(x.dtype)`, or compute in `.float()`.",
    ),
    protocol.NumpyConversionError.__name__: (
        "numpy-conversion",
        "Call `.float().cpu()` on the tensor before NumPy gets it.",
    ),
}
"""The finding's code and hint for each exception that the simulated GPU raises in place of one of CUDA's."""
_REAL_MESSAGES = {
    protocol.MixedDevicesError: r"the same device\b|\(torch\.cuda\.(\w+)\) and \w+ type \(torch\.\1\)"
    r"|\(torch\.(\w+)\) and \w+ type \(torch\.cuda\.\2\)",
    protocol.GeneratorDeviceError: r"device type for generator",
    protocol.NumpyConversionError: r"device type tensor to numpy|unsupported ScalarType BFloat16",
    protocol.MismatchedDtypesError: r"(?i)(type|not implemented).*(Half|BFloat16)|half precision",
}
"""Patterns for torch's error messages on a real GPU, each under the exception that the simulated GPU raises instead."""


def broken_rule(raised: Raised) -> tuple[Raised, Code, str] | None:
    """Return the exception in the chain that reports a broken rule of CUDA, with its finding's code and hint."""
    return next(((each, *CUDA_RULES[each.type]) for each in raised.chain if each.type in CUDA_RULES), None)


def rule_broken_on_a_gpu(raised: Raised) -> tuple[Code, str] | None:
    """Return the finding's code and hint if a real GPU raised for a wrong device, dtype or generator, or else None."""
    kinds = (kind for kind, words in _REAL_MESSAGES.items() if re.search(words, raised.message))
    kind = next(kinds, None) if raised.is_a("RuntimeError", "TypeError") else None
    return CUDA_RULES[kind.__name__] if kind else None


def unsimulated_feature(raised: Raised) -> str | None:
    """Return the name of the feature that the simulated GPU lacks, if using it caused the exception."""
    return next((each.message for each in raised.chain if each.is_a(protocol.NotSimulatedError.__name__)), None)


def is_in_triton(raised: Raised) -> bool:
    """Return whether Triton raised the exception. Without a GPU driver, every Triton kernel raises."""
    return bool(raised.frames) and "triton" in Path(raised.frames[-1].file).parts[-5:-1]
