"""Checks that a CUDA kernel runs, and explains the failure if none does.

Usage, on any Python with torch: python kernel.py [CUDA_VERSION]
The last line of output is JSON. The exit code is 3 if that JSON holds a `fault`.
"""

from __future__ import annotations

import json
import sys
from importlib import import_module
from typing import Any

_FIXES = {
    "no kernel image": "This torch has no kernels for the card. Use another --torch-version, lane or GPU.",
    "too old": "Update the NVIDIA driver, or use a lane with an older CUDA.",
    "insufficient": "Update the NVIDIA driver, or use a lane with an older CUDA.",
    "out of memory": "Other programs have filled the GPU. End them, or choose another with --gpus.",
    "busy or unavailable": "Another program has the GPU to itself. End it, or choose another with --gpus.",
    "no nvidia driver": "No driver reached the lane. Run `comfy-test doctor`, or check the pool's `runtime_class`.",
    "no cuda gpus": "The engine attached no GPU, or CUDA_VISIBLE_DEVICES hides it.",
}
_SIZE = 64


def check(torch: Any, wanted: str | None) -> dict[str, Any]:
    """Run a kernel on each GPU. Return the versions of torch and CUDA, with either the `devices` or a `fault`."""
    seen = {"torch": str(torch.__version__), "cuda": torch.version.cuda}
    if seen["cuda"] is None or wanted not in (None, seen["cuda"]):
        built = f"for CUDA {seen['cuda']}" if seen["cuda"] else "for the CPU"
        fix = "Check --torch-index (COMFY_TEST_TORCH_INDEX) and --torch-version."
        return {**seen, "fault": f"torch {seen['torch']} is built {built}, not for CUDA {wanted or 'at all'}. {fix}"}
    try:
        torch.cuda.init()
        return {**seen, "devices": [_run_on(torch, index) for index in range(max(1, torch.cuda.device_count()))]}
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].split(". Please")[0].rstrip(".")
        fix = next((fix for sign, fix in _FIXES.items() if sign in str(error).lower()), "Run `comfy-test doctor`.")
        return {**seen, "fault": f"{cause}. {fix}"}


def _run_on(torch: Any, index: int) -> dict[str, Any]:
    """Run one of torch's own kernels and one of cuBLAS's on a GPU, and return the GPU's properties.

    The inputs are small whole numbers, so the result is exact at any precision.
    """
    numbers = torch.arange(_SIZE * _SIZE, dtype=torch.float32).reshape(_SIZE, _SIZE) % 7
    there = numbers.to(f"cuda:{index}")
    if not torch.equal(((there + 1) @ there).cpu(), (numbers + 1) @ numbers):
        raise RuntimeError("A CUDA kernel gave a wrong result")
    card = torch.cuda.get_device_properties(index)
    return {"name": card.name, "capability": f"{card.major}.{card.minor}", "memory": card.total_memory}


if __name__ == "__main__":
    answer = check(import_module("torch"), sys.argv[1] if sys.argv[1:] else None)
    print(json.dumps(answer))
    sys.exit(3 if "fault" in answer else 0)
