"""Generates inputs of ComfyUI's own types with ComfyUI's own nodes, so that any ComfyUI can run the graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from comfy_test.runner.levels.exercise.graphs import PREFIX, STAND_INS, Link, Node, node
from comfy_test.runner.workflows.stand_ins.partial import SINK

WORDS = "a red fox in the snow"
Family = Literal["sd15", "flux", "wan"]
OTHER_FAMILIES: tuple[Family, ...] = ("flux", "wan")
MODEL_KINDS = frozenset({"MODEL", "CLIP", "VAE", "CONDITIONING", "GUIDER"})
"""The types whose values come from a model."""
_SD15, _FLUX, _WAN, _UMT5, _WAN_VAE = (PREFIX + name for name in STAND_INS)
_MODELS: dict[Family, tuple[Link, ...]] = {
    "sd15": tuple(node("CheckpointLoaderSimple", ckpt_name=_SD15)[slot] for slot in range(3)),
    "flux": tuple(node("CheckpointLoaderSimple", ckpt_name=_FLUX)[slot] for slot in range(3)),
    "wan": (
        node("UNETLoader", unet_name=_WAN, weight_dtype="default")[0],
        node("CLIPLoader", clip_name=_UMT5, type="wan")[0],
        node("VAELoader", vae_name=_WAN_VAE)[0],
    ),
}
"""The model, the CLIP and the VAE of each family."""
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
    family: Family = "sd15"
    """The family of the stand-in models, which also decides the channels and the dimensions of a latent."""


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
    size = {"width": data_shape.width, "height": data_shape.height, "batch_size": data_shape.batch}
    if data_shape.family == "wan":
        return node("EmptyHunyuanLatentVideo", **size, length=9)[0]
    return node("EmptySD3LatentImage" if data_shape.family == "flux" else "EmptyLatentImage", **size)[0]


def _audio(data_shape: DataShape, _: int) -> Link:
    return node("EmptyAudio", duration=1.0, sample_rate=44100, channels=data_shape.channels)[0]


def _conditioning(data_shape: DataShape, nth: int, clip: Link | None = None) -> Link:
    return node("CLIPTextEncode", clip=clip or _MODELS[data_shape.family][1], text="blurry" if nth % 2 else WORDS)[0]


def _guider(data_shape: DataShape, model: Link | None = None) -> Link:
    prompts = {"positive": _conditioning(data_shape, 0), "negative": _conditioning(data_shape, 1)}
    return node("CFGGuider", model=model or _MODELS[data_shape.family][0], **prompts, cfg=2.0)[0]


def _sigmas(data_shape: DataShape, steps: int) -> Link:
    highest = 14.6 if data_shape.family == "sd15" else 1.0
    return node("KarrasScheduler", steps=steps, sigma_max=highest, sigma_min=0.03, rho=7.0)[0]


_NOISE, _SAMPLER = node("RandomNoise", noise_seed=1)[0], node("KSamplerSelect", sampler_name="euler")[0]

MAKERS: dict[str, Callable[[DataShape, int], Link]] = {
    "IMAGE": _image,
    "MASK": _mask,
    "LATENT": _latent,
    "AUDIO": _audio,
    "VIDEO": lambda data_shape, nth: node("CreateVideo", images=_image(data_shape, nth), fps=8.0)[0],
    "MODEL": lambda data_shape, _: _MODELS[data_shape.family][0],
    "CLIP": lambda data_shape, _: _MODELS[data_shape.family][1],
    "VAE": lambda data_shape, _: _MODELS[data_shape.family][2],
    "CONDITIONING": _conditioning,
    "NOISE": lambda *_: _NOISE,
    "GUIDER": lambda data_shape, _: _guider(data_shape),
    "SAMPLER": lambda *_: _SAMPLER,
    "SIGMAS": lambda data_shape, _: _sigmas(data_shape, 4),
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


def slow_nodes_of(family: Family) -> list[Node]:
    """Return the nodes that load a family's models and encode the usual texts, which many graphs need."""
    return [link.node for link in (*_MODELS[family], *(_conditioning(DataShape(family=family), n) for n in (0, 1)))]


def consumer_of(kind: str, output: Link, family: Family) -> Node | None:
    """Return an output node that uses a model-like output, or None for an output of another type.

    A patch on a model runs only when something samples with that model.
    """
    data_shape = DataShape(family=family)
    if kind == "CLIP":
        return node(SINK, source=_conditioning(data_shape, 0, output))
    if kind not in ("MODEL", "NOISE", "GUIDER", "SAMPLER"):
        return None
    usual = {"noise": _NOISE, "guider": _guider(data_shape), "sampler": _SAMPLER, "sigmas": _sigmas(data_shape, 2)}
    own = {"guider": _guider(data_shape, output)} if kind == "MODEL" else {kind.lower(): output}
    return node(SINK, source=node("SamplerCustomAdvanced", **usual | own, latent_image=_latent(data_shape, 0))[0])
