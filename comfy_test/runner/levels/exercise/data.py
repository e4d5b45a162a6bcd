"""Generates inputs of ComfyUI's own types with ComfyUI's own nodes, so that any ComfyUI can run the graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from comfy_test.runner.levels.exercise.graphs import SINK, TINY_MODELS, Link, Node, node

WORDS = "a red fox in the snow"
_MODELS = node(TINY_MODELS)
_RESIZE = {"upscale_method": "bilinear", "crop": "disabled"}


@dataclass(frozen=True)
class DataShape:
    """The size and content of all generated images, masks, latents and audio in one graph."""

    width: int = 64
    height: int = 64
    batch: int = 1
    one_mask: bool = False
    """Whether there is a single mask, however many images the batch has."""
    picture: Literal["photo", "black", "white", "alpha"] = "photo"
    mask: Literal["box", "empty", "full"] = "box"
    channels: int = 2


def _image(data_shape: DataShape, nth: int) -> Link:
    size = {"width": data_shape.width, "height": data_shape.height}
    if data_shape.picture in ("black", "white"):
        return node(
            "EmptyImage", **size, batch_size=data_shape.batch, color=0xFFFFFF if data_shape.picture == "white" else 0
        )[0]
    image = node("ImageScale", image=node("LoadImage", image="example.png")[0], **size, **_RESIZE)[0]
    image = node("ImageInvert", image=image)[0] if nth % 2 else image
    image = (
        node("JoinImageWithAlpha", image=image, alpha=_box(data_shape, 0))[0]
        if data_shape.picture == "alpha"
        else image
    )
    return node("RepeatImageBatch", image=image, amount=data_shape.batch)[0] if data_shape.batch > 1 else image


def _box(data_shape: DataShape, nth: int) -> Link:
    ground = node(
        "SolidMask", value=float(data_shape.mask == "full"), width=data_shape.width, height=data_shape.height
    )[0]
    box = node("SolidMask", value=1.0, width=data_shape.width // 2, height=data_shape.height // 2)[0]
    at = {"x": data_shape.width // (4 + 4 * nth), "y": data_shape.height // 4}
    return (
        node("MaskComposite", destination=ground, source=box, **at, operation="add")[0]
        if data_shape.mask == "box"
        else ground
    )


def _mask(data_shape: DataShape, nth: int) -> Link:
    if data_shape.batch == 1 or data_shape.one_mask:
        return _box(data_shape, nth)
    several = node(
        "RepeatImageBatch", image=node("MaskToImage", mask=_box(data_shape, nth))[0], amount=data_shape.batch
    )
    return node("ImageToMask", image=several[0], channel="red")[0]


def _latent(data_shape: DataShape, _: int) -> Link:
    return node("EmptyLatentImage", width=data_shape.width, height=data_shape.height, batch_size=data_shape.batch)[0]


def _audio(data_shape: DataShape, _: int) -> Link:
    return node("EmptyAudio", duration=1.0, sample_rate=44100, channels=data_shape.channels)[0]


def _conditioning(nth: int, clip: Link = _MODELS[1]) -> Link:
    return node("CLIPTextEncode", clip=clip, text="blurry" if nth % 2 else WORDS)[0]


def _guider(model: Link = _MODELS[0]) -> Link:
    return node("CFGGuider", model=model, positive=_conditioning(0), negative=_conditioning(1), cfg=2.0)[0]


_SAMPLING = {
    "noise": node("RandomNoise", noise_seed=1)[0],
    "guider": _guider(),
    "sampler": node("KSamplerSelect", sampler_name="euler")[0],
    "sigmas": node("KarrasScheduler", steps=2, sigma_max=14.6, sigma_min=0.03, rho=7.0)[0],
}

MAKERS: dict[str, Callable[[DataShape, int], Link]] = {
    "IMAGE": _image,
    "MASK": _mask,
    "LATENT": _latent,
    "AUDIO": _audio,
    "VIDEO": lambda data_shape, nth: node("CreateVideo", images=_image(data_shape, nth), fps=8.0)[0],
    "MODEL": lambda *_: _MODELS[0],
    "CLIP": lambda *_: _MODELS[1],
    "VAE": lambda *_: _MODELS[2],
    "CONDITIONING": lambda _, nth: _conditioning(nth),
    "NOISE": lambda *_: _SAMPLING["noise"],
    "GUIDER": lambda *_: _SAMPLING["guider"],
    "SAMPLER": lambda *_: _SAMPLING["sampler"],
    "SIGMAS": lambda *_: node("KarrasScheduler", steps=4, sigma_max=14.6, sigma_min=0.03, rho=7.0)[0],
}
"""For each type, the function that builds a value of it.

Each function also takes the number of earlier inputs of that type, so that two inputs get different images.
"""

PRIMITIVES = {
    "INT": "PrimitiveInt",
    "FLOAT": "PrimitiveFloat",
    "STRING": "PrimitiveString",
    "BOOLEAN": "PrimitiveBoolean",
}


def consumer_of(kind: str, output: Link) -> Node | None:
    """Return an output node that uses a model-like output, or None for an output of another type.

    A patch on a model runs only when something samples with that model.
    """
    if kind == "CLIP":
        return node(SINK, source=_conditioning(0, output))
    if kind not in ("MODEL", "NOISE", "GUIDER", "SAMPLER"):
        return None
    own = {"guider": _guider(output)} if kind == "MODEL" else {kind.lower(): output}
    return node(SINK, source=node("SamplerCustomAdvanced", **_SAMPLING | own, latent_image=_latent(DataShape(), 0))[0])
