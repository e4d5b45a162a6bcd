"""The families of diffusion models that have a stand-in, as model_families.toml describes them."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import tomli

from comfy_test.model.base import Data
from comfy_test.model.workflow import Json

Tensors = dict[str, tuple[int, ...]]


class FileKind(Data):
    """A kind of model file, with the pattern that its names match."""

    label: str = ""
    name: str = ""
    tensors: Tensors = {}
    config: Json = {}
    """The arguments of the model's class. TOML has no null, so the text `None` stands for it."""
    tokenizer: str | None = None
    """The key under which a real file of this kind holds its tokenizer."""

    def matches(self, file: str) -> bool:
        """Return whether a file's name is one of this kind."""
        return found_in(self.name, file)


class Variant(FileKind):
    """A member of a family that has other inputs or another count of blocks. What it leaves out is the family's."""

    nodes: str = ""
    """A pattern for the node types and file names whose presence in a graph suggests this kind of model."""
    narrow: Json = {}
    encoders: tuple[str, ...] = ()
    vae: str = ""
    checkpoint_tensors: Tensors = {}
    """The tensors by which ComfyUI finds the text encoders in a checkpoint."""

    def is_suggested_by(self, words: str) -> bool:
        """Return whether the node types and file names of a graph suggest this kind of model."""
        return bool(self.nodes and re.search(self.nodes, words))


class Family(Variant):
    """A family of diffusion models, with the text encoders, the VAE and the ControlNets that go with it."""

    looks_like: str = ""
    """A pattern for the names of fine-tunes that are probably of this family."""
    loader_types: tuple[str, ...]
    """The values of `type` in a text encoder's loader that mean this family."""
    clip_vision: str = "h"
    is_video: bool = False
    variants: tuple[Variant, ...] = (Variant(),)
    """The last variant is the usual one."""
    controlnets: tuple[FileKind, ...] = ()


class Families(Data):
    """The whole of model_families.toml."""

    unsupported: str
    families: dict[str, Family]
    encoders: dict[str, FileKind]
    vaes: dict[str, FileKind]
    clip_visions: dict[str, FileKind]


@cache
def model_families() -> Families:
    """Return the table of the families."""
    return Families.model_validate(tomli.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")))


def found_in(pattern: str, file: str) -> bool:
    """Return whether a pattern of the table is found in a file's name, whatever its case and its punctuation."""
    return bool(pattern and re.search(pattern, re.sub(r"[\W_]+", "_", file.casefold())))
