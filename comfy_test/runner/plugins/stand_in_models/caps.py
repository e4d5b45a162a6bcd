"""Lowers the steps, the sides and the frames of a workflow that runs on stand-in models, and records each change."""

from __future__ import annotations

import math
import shutil
import sys
from contextlib import nullcontext
from typing import Any

from .offer import NoStandInError, callers, offer, offer_of_the_prompt, record_cap, wrap

_SIDES = ("width", "height", "largest_size")
_FRAMES = ("length", "num_frames", "frames_number")
_MULTIPLE, _SMALLEST_SIDE = 32, 64
_MOST_POSITIONS = 40_000
"""The most positions of a latent that are sampled. A picture of 1600 by 1600 pixels has this many."""
_SIDE_FOR_A_THREAD = 256
_BLOWN_UP = 8
"""A picture whose area grows by this factor is being scaled to a fixed size."""


def install() -> None:
    """Wrap the places where sizes and steps enter a workflow."""
    wrap("execution:PromptExecutor.execute", _prompt)
    wrap("execution:get_input_data", _inputs)
    wrap("nodes:LoadImage.load_image", _loaded_picture)
    wrap("comfy.utils:common_upscale", _scaled)
    wrap("comfy.samplers:CFGGuider.sample", _sample)
    wrap("torch:compile", _compile)


def _prompt(original: Any, *arguments: Any, **named: Any) -> Any:
    """Run a prompt that has stand-ins. A capped one gets few threads, as more would only wait for each other."""
    offer_of_the_prompt.set(None)
    offer_of_the_prompt.set(offered := offer())
    if not offered:
        return original(*arguments, **named)
    torch, caps = sys.modules["torch"], offered["caps"]
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, caps["side"] // _SIDE_FOR_A_THREAD) if caps else threads)
    try:
        with torch.compiler.set_stance("force_eager") if _skips_compiling() else nullcontext():
            return original(*arguments, **named)
    finally:
        torch.set_num_threads(threads)


def _skips_compiling() -> bool:
    """Return whether prompts with stand-ins run without torch.compile, because the lane has no C++ compiler."""
    can_switch_off = hasattr(sys.modules["torch"].compiler, "set_stance")  # That function came with torch 2.6.
    return can_switch_off and not shutil.which("c++")


def _compile(original: Any, *arguments: Any, **named: Any) -> Any:
    if offer().get("caps") and _skips_compiling():
        record_cap("steps", "torch.compile does nothing, as the lane has no C++ compiler")
    return original(*arguments, **named)


def _side(caps: Any, side: int) -> int:
    """Return a side as it is capped. A capped side stays as it is, so a value can pass through several nodes."""
    smaller = side // (caps["divisor"] * _MULTIPLE) * _MULTIPLE
    return side if side <= caps["side"] else int(min(max(smaller, _SMALLEST_SIDE), caps["side"]))


def _inputs(original: Any, *arguments: Any, **named: Any) -> Any:
    """Cap a node's inputs by their names. Here, a value that comes by a link is known too."""
    values, *rest = original(*arguments, **named)
    if caps := offer().get("caps"):
        for key in [key for key in values if key.rpartition(".")[2] in (*_SIDES, *_FRAMES)]:
            values[key] = [_capped(caps, key.rpartition(".")[2], each) for each in values[key]]
    return (values, *rest)


def _capped(caps: Any, name: str, value: Any) -> Any:
    if type(value) is not int:
        return value
    lower = _side(caps, value) if name in _SIDES else min(value, caps["frames"] or value)
    if lower != value:
        record_cap("size", f"{name} from {value} to {lower}")
    return lower


def _capped_size(caps: Any, width: int, height: int) -> tuple[int, int]:
    """Return the size of a picture as it is capped."""
    lower = _side(caps, width), _side(caps, height)
    if lower != (width, height):
        record_cap("size", f"a picture from {width} by {height} to {lower[0]} by {lower[1]}")
    return lower


def _loaded_picture(original: Any, *arguments: Any, **named: Any) -> Any:
    image, mask, *rest = loaded = original(*arguments, **named)
    if not (caps := offer().get("caps")):
        return loaded
    size = _capped_size(caps, image.shape[2], image.shape[1])[::-1]
    resize = sys.modules["torch"].nn.functional.interpolate
    if mask.shape[1:] == image.shape[1:3]:  # A picture with no alpha channel gets a small, empty mask.
        mask = resize(mask.unsqueeze(1), size, mode="area").squeeze(1)
    return (resize(image.movedim(-1, 1), size, mode="area").movedim(1, -1).contiguous(), mask, *rest)


def _scaled(original: Any, samples: Any, width: Any, height: Any, *arguments: Any, **named: Any) -> Any:
    """Cap the core nodes that scale a picture to about a megapixel, and have no input for that size."""
    is_blown_up = width * height >= _BLOWN_UP * math.prod(samples.shape[-2:])
    if is_blown_up and (caps := offer().get("caps")) and "comfy_extras" in callers()[0].co_filename:
        width, height = _capped_size(caps, int(width), int(height))
    return original(samples, width, height, *arguments, **named)


def _sample(
    original: Any, guider: Any, noise: Any, latent_image: Any, sampler: Any, sigmas: Any, *rest: Any, **named: Any
) -> Any:
    """Thin out the schedule. A sampler's inputs stay as they are, so split schedules keep their meaning."""
    if caps := offer().get("caps"):
        if math.prod(latent_image.shape) // latent_image.shape[1] > _MOST_POSITIONS:
            raise NoStandInError(f"a real model on a GPU, as no cap reaches its latent of {list(latent_image.shape)}")
        if (steps := len(sigmas) - 1) > caps["steps"]:
            record_cap("steps", f"steps from {steps} to {caps['steps']}")
            sigmas = sigmas[[number * steps // caps["steps"] for number in range(caps["steps"] + 1)]]
    return original(guider, noise, latent_image, sampler, sigmas, *rest, **named)
