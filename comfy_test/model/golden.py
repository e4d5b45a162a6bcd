"""Golden outputs, as a pack holds them: tests/goldens/<backend>/<workflow>/, with a manifest."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import Field, StringConstraints

from comfy_test.model.base import Data

GOLDENS = "tests/goldens"
MANIFEST = "goldens.json"
_MANIFEST_PATH = re.compile(rf"{GOLDENS}/(?P<backend>[^/]+)/[^/]+/{re.escape(MANIFEST)}")


class Golden(Data):
    node_id: str
    node: str
    position: int
    """Among all that its node showed."""
    file: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+\.(png|txt)$")]
    frames: Annotated[int, Field(ge=1)] = 1
    """An animation's lie one below the other."""
    rest_sha256: str | None = None
    """Of the part of a long text that the file doesn't hold."""

    @property
    def is_text(self) -> bool:
        return self.file.endswith(".txt")


class Manifest(Data):
    schema_version: int = Field(default=1, alias="schema")
    seed: int = 0
    outputs: tuple[Golden, ...]


def folder_of(backend: str, workflow: str) -> str:
    return f"{GOLDENS}/{backend}/{workflow}"


def backend_of(path: str) -> str | None:
    """None unless that file of the pack is a manifest."""
    match = _MANIFEST_PATH.fullmatch(path)
    return match["backend"] if match else None


def plain_text(text: str) -> str:
    """Without what a checkout or an editor may add: a BOM, and Windows' line ends."""
    return re.sub(r"(?<!\r)\r+\n", "\n", text.lstrip("\ufeff"))
