"""Turns rows of the table of model families into recipes, from which the plugin builds stand-in models."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from comfy_test.comfyui.model_families import Family, FileKind, Tensors, Variant, model_families
from comfy_test.model.workflow import Json

_MARK: Tensors = {"comfy_test.stand_in": (1,)}
"""The tensor of a file that ComfyUI detects by no tensor. It only carries the recipe."""
_VAE_PREFIXES = ("first_stage_model.", "vae.")
_WIDER = 2


@dataclass(frozen=True)
class Recipe:
    """All that the plugin needs to build one stand-in."""

    label: str
    tensors: Tensors = field(default_factory=lambda: _MARK)
    tokenizers: tuple[str, ...] = ()
    config: Json = field(default_factory=dict)
    narrow: Json = field(default_factory=dict)
    scale: int = 1

    def wider(self) -> Recipe:
        """Return the recipe of a model that is twice as wide, for a control."""
        narrow = {key: value * _WIDER if isinstance(value, int) else value for key, value in self.narrow.items()}
        if embedder := self.config.get("context_embedder_config"):
            params = embedder["params"] | {"out_features": embedder["params"]["out_features"] * _WIDER}
            narrow["context_embedder_config"] = embedder | {"params": params}
        return replace(self, narrow=narrow)


@dataclass(frozen=True)
class Model:
    """One variant of one family."""

    family: Family
    variant: Variant

    @classmethod
    def usual(cls, family: str) -> Model:
        """Return the usual variant of the family that has this key."""
        found = model_families().families[family]
        return cls(found, found.variants[-1])

    @property
    def encoders(self) -> list[FileKind]:
        """The text encoders that go with the model, in the order in which workflows name them."""
        return [model_families().encoders[name] for name in self.variant.encoders or self.family.encoders]

    @property
    def vae(self) -> FileKind:
        """The VAE that goes with the model."""
        return model_families().vaes[self.variant.vae or self.family.vae]

    def diffusion_model(self) -> Recipe:
        """Return the recipe of a file that holds the diffusion model alone."""
        config = _with_nulls(self.family.config | self.variant.config)
        return Recipe(self.family.label, config=config, narrow=self.family.narrow | self.variant.narrow)

    def checkpoint(self) -> Recipe:
        """Return the recipe of a file that also holds the text encoders and the VAE."""
        vae = {prefix + name: shape for prefix in _VAE_PREFIXES for name, shape in self.vae.tensors.items()}
        encoders = self.variant.checkpoint_tensors or self.family.checkpoint_tensors
        tokenizers = tuple(f"text_encoders.{each.tokenizer}" for each in self.encoders if each.tokenizer)
        return replace(self.diffusion_model(), tensors=_MARK | vae | encoders, tokenizers=tokenizers)

    def controlnet(self, name: str) -> Recipe | None:
        """Return the recipe of a ControlNet for the model, or None if the family has none."""
        if not (rows := self.family.controlnets):
            return None
        row, family = first_match(rows, name) or rows[-1], self.family
        config = _with_nulls(family.config | row.config)
        return Recipe(f"{family.label} ControlNet", row.tensors, config=config, narrow=family.narrow)


def recipe_of(row: FileKind) -> Recipe:
    """Return the recipe of a text encoder, a VAE or a vision model."""
    return Recipe(row.label, row.tensors, tuple(filter(None, [row.tokenizer])))


def upscaler(name: str) -> Recipe:
    """Return the recipe of an upscaler, with the factor that its name gives."""
    factor = re.search(r"(?<!\d)([1248])x|x([1248])(?!\d)", name.casefold())
    return Recipe("upscaler", scale=int(factor[1] or factor[2]) if factor else 4)


def first_match(rows: Iterable[FileKind], name: str) -> FileKind | None:
    """Return the first row that a file's name matches, or None."""
    return next((row for row in rows if row.matches(name)), None)


def _with_nulls(config: Json) -> Json:
    return {key: None if value == "None" else value for key, value in config.items()}
