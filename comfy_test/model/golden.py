"""The format in which a pack stores golden outputs: a folder tests/goldens/<backend>/<workflow>/ with a manifest."""

from __future__ import annotations

import re
from typing import Annotated

from pydantic import Field, StringConstraints

from comfy_test.model.base import Data

GOLDENS = "tests/goldens"
MANIFEST = "goldens.json"
_MANIFEST_PATH = re.compile(rf"{GOLDENS}/(?P<backend>[^/]+)/[^/]+/{re.escape(MANIFEST)}")


class Golden(Data):
    """One stored output of a workflow, as the manifest lists it."""

    node_id: str
    node: str
    position: int
    """The position of this output among all that its node showed, from 1."""
    file: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+\.(png|txt)$")]
    frames: Annotated[int, Field(ge=1)] = 1
    """The number of frames. The file holds the frames of an animation one below the other."""
    rest_sha256: str | None = None
    """The hash of the part of a long text that the file doesn't hold."""

    @property
    def is_text(self) -> bool:
        """Whether this golden is a text and not an image."""
        return self.file.endswith(".txt")


class Manifest(Data):
    """The content of goldens.json, which lists a workflow's goldens and the seed that they were made with."""

    schema_version: int = Field(default=1, alias="schema")
    seed: int = 0
    outputs: tuple[Golden, ...]


def folder_of(backend: str, workflow: str) -> str:
    """Return the folder that holds a workflow's goldens for a backend, relative to the pack's root."""
    return f"{GOLDENS}/{backend}/{workflow}"


def backend_of(path: str) -> str | None:
    """Return the backend that a manifest's path names, or None if the path is not that of a manifest."""
    match = _MANIFEST_PATH.fullmatch(path)
    return match["backend"] if match else None


def plain_text(text: str) -> str:
    """Return a text without what a checkout or an editor may add to it: a BOM, and Windows line endings."""
    return re.sub(r"(?<!\r)\r+\n", "\n", text.lstrip("\ufeff"))
