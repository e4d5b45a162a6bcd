"""Findings about VRAM: a node that ran out of it, and memory that stays allocated after /free."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from comfy_test.model.finding import listed
from comfy_test.runner.observations import Raised
from comfy_test.runner.verdict.evidence import Evidence

HELD_BYTES = 64 * 2**20
_OUT = re.compile(r"CUDA (error: )?out of memory|Allocation on device|CUBLAS_STATUS_ALLOC_FAILED|cudaErrorMemoryAlloc")
# These match the messages of torch's own allocator and of cudaMallocAsync, which ComfyUI prefers.
_ASKED = re.compile(r"(?:Tried to allocate|Requested\s*:) ([\d.]+ \w+)")
_FREE = re.compile(r"of which ([\d.]+ \w+) is free|Free \(according to CUDA\)\s*: ([\d.]+ \w+)")


def is_out_of_vram(raised: Raised) -> bool:
    """Return whether an exception, or one that led to it, says that the GPU ran out of memory."""
    return bool(_OUT.search(raised.message)) or (raised.cause is not None and is_out_of_vram(raised.cause))


def sizes_of(raised: Raised, total: int, torch_peak: int | None, others: int | None) -> str:
    """Describe the sizes involved in an out-of-memory error.

    Some of torch's messages give no size, so the text always includes the GPU's total memory.
    """
    asked, free = _ASKED.search(raised.trace), _FREE.search(raised.trace)
    facts = [
        asked and f"it asked for {asked[1]}",
        free and f"{free[1] or free[2]} were free",
        torch_peak is not None and f"torch held up to {in_gib(torch_peak)}",
        others and others > total / 20 and f"other programs held {in_gib(others)}",
        f"the GPU has {in_gib(total)}",
    ]
    return "; ".join(fact for fact in facts if fact)


def judge_held(before: int, after: int, workflow: str, nodes: Sequence[str]) -> Iterator[Evidence]:
    """Yield a warning if torch holds more VRAM after a workflow and /free. `nodes` are the pack's that ran."""
    if after - before >= HELD_BYTES and nodes:
        message = f"After {workflow} and /free, torch still holds {in_gib(after - before)} more VRAM than before."
        hint = (
            f"Look in {listed(nodes)} for a model or a tensor that is kept in a global or on the class. "
            "Wrap a model in comfy.model_patcher.ModelPatcher, so that ComfyUI can unload it."
        )
        yield Evidence("vram-held", message, hint, node=nodes[0] if len(nodes) == 1 else None)


def in_gib(size: int) -> str:
    """Format a number of bytes as GiB with two decimals."""
    return f"{size / 2**30:.2f} GiB"
