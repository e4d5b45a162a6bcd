"""Gives the plugin `simulated_gpu` its settings for some prompts, and reads what it recorded during them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from comfy_test.runner.observations import Place
from comfy_test.runner.plugins.simulated_gpu.protocol import RECORD, SETTINGS
from comfy_test.runner.server.options import SIMULATION
from comfy_test.runner.server.runtime import Runtime


class OnDevice(Place):
    """A tensor that a pack left on the simulated GPU, with the pack's line that put it there if that is known."""

    kind: Literal["output", "kept"]
    """Whether a node returned the tensor, or it was still alive when a prompt began."""
    node: str | None
    tensor: str
    """The tensor's dtype, shape and device, in words."""
    node_id: str = ""
    output: str = ""
    size: int = 0


@contextmanager
def recorded(runtime: Runtime, *, gpu_only: bool = False, counts_kept: bool = False) -> Iterator[list[OnDevice]]:
    """Yield a list that gets the plugin's records when the block ends. It stays empty if no GPU is simulated.

    With `gpu_only`, ComfyUI behaves as under --gpu-only, and the packs' nodes get images, masks and latents on the
    device. With `counts_kept`, each prompt begins by recording every tensor that the packs still hold on the device.
    """
    records: list[OnDevice] = []
    if not runtime.server_options.simulates_gpu:
        yield records
        return
    [folder] = runtime.add_plugins(SIMULATION)
    (folder / SETTINGS).write_text(json.dumps({"gpu_only": gpu_only, "counts_kept": counts_kept}), "utf-8")
    (folder / RECORD).write_bytes(b"")
    try:
        yield records
    finally:
        (folder / SETTINGS).unlink()
        records += latest_records(runtime)


def latest_records(runtime: Runtime) -> list[OnDevice]:
    """Return what the plugin has recorded since the last block of `recorded` began, or else since the lane began."""
    [folder] = runtime.add_plugins(SIMULATION)
    text = (folder / RECORD).read_text("utf-8") if (folder / RECORD).exists() else ""
    return [OnDevice.model_validate_json(line) for line in text.splitlines()]
