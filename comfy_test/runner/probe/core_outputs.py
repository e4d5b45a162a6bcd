"""Checks that ComfyUI's own nodes give the same outputs after a pack has loaded as they gave before."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from .channel import Channel
from .running import function_of, is_v3

_METHODS = ("nearest-exact", "bilinear", "area", "bicubic", "lanczos")
_TOLERANCE = 2 / 255


class CoreOutputs:
    """Runs some core nodes before and after each pack loads, and reports those whose output changed."""

    def __init__(self, channel: Channel, nodes: ModuleType) -> None:
        self._channel, self._nodes = channel, nodes
        self._before: dict[str, Any] | None = None

    @contextmanager
    def loading(self, arguments: dict[str, Any]) -> Iterator[bool]:
        """Compare the core nodes' outputs around one call of `load_custom_node`. Use it with `wrap`."""
        path = str(arguments["module_path"])
        if not self._channel.in_a_pack(path) or not os.path.isdir(path):  # noqa: PTH112
            yield True
            return
        if self._before is None:
            self._before = self._outputs()
        yield True
        with self._channel.observing():
            now = self._outputs()
            for label, before in self._before.items():
                if label not in now or _differs(before, now[label]):
                    folder = Path(path).name
                    self._channel.emit("core_changed", folder=folder, node=label, raises=label not in now)
            self._before = now

    def differing(self) -> list[str]:
        """Return the core nodes whose output has changed since the last pack loaded, or since the last call."""
        state = random.getstate()  # A preview draws its file's name, and the pack's own draws must stay the same.
        before, self._before = self._before or {}, self._outputs()
        random.setstate(state)
        return [label for label in before if _differs(before[label], self._before.get(label))]

    def _outputs(self) -> dict[str, Any]:
        """Return each core node's output. Each gets its own inputs, so that only a changed node is named."""
        torch, found = sys.modules["torch"], {}
        with torch.inference_mode():
            for label, call in self._calls(torch):
                with suppress(Exception):  # Another ComfyUI may have other nodes.
                    found[label] = call()
        return found

    def _calls(self, torch: Any) -> Iterator[tuple[str, Callable[[], Any]]]:
        def picture() -> Any:
            return (torch.arange(16 * 24 * 3, dtype=torch.float32, device="cpu") * 37 % 256 / 255).reshape(1, 16, 24, 3)

        def call(node: str, **inputs: Any) -> Any:
            cls = self._nodes.NODE_CLASS_MAPPINGS[node]
            result = function_of(cls if is_v3(cls) else cls())(**inputs)
            return getattr(result, "result", result)

        def previewed() -> Any:
            shown = call("PreviewImage", images=picture())["ui"]["images"][0]
            file = Path(sys.modules["folder_paths"].get_temp_directory(), shown["subfolder"], shown["filename"])
            try:
                return call("LoadImage", image=f"{shown['filename']} [temp]")[:2]
            finally:
                file.unlink()

        size = {"width": 64, "height": 64}
        latent = {"samples": picture().movedim(-1, 1)}
        yield "EmptyImage", partial(call, "EmptyImage", **size, batch_size=2, color=0x336699)
        yield "EmptyLatentImage", partial(call, "EmptyLatentImage", **size, batch_size=1)
        yield "ImageInvert", partial(call, "ImageInvert", image=picture())
        yield "ImageBatch", partial(call, "ImageBatch", image1=picture(), image2=picture()[:, :8])
        yield (
            "LatentUpscale",
            partial(call, "LatentUpscale", samples=latent, upscale_method="bislerp", crop="center", **size),
        )
        for method in _METHODS:
            scale = partial(call, "ImageScale", image=picture(), upscale_method=method, crop="center", **size)
            yield f"ImageScale ({method})", scale
        yield "PreviewImage and LoadImage", previewed


def _differs(before: Any, now: Any) -> bool:
    """Return whether an output has changed. Added outputs or keys don't count, because they affect no workflow."""
    torch = sys.modules["torch"]
    if isinstance(before, torch.Tensor):
        alike = isinstance(now, torch.Tensor) and (before.shape, before.dtype) == (now.shape, now.dtype)
        return not (alike and torch.allclose(before.cpu(), now.cpu(), rtol=0, atol=_TOLERANCE))
    if isinstance(before, dict):
        return not isinstance(now, dict) or any(_differs(value, now.get(key)) for key, value in before.items())
    if isinstance(before, tuple | list):
        now = now.get("result") if isinstance(now, dict) else now
        return not isinstance(now, tuple | list) or len(now) < len(before) or any(map(_differs, before, now))
    return False
