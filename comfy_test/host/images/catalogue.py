"""The lane images on the engine, each with a label that records what it was built from."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from docker import DockerClient
from docker.errors import APIError
from pydantic import Field, ValidationError

from comfy_test.host.images.names import tags_of
from comfy_test.model.base import Data

RECORD = "comfy-test.record"
KEPT = 5
_OUR_TAG = re.compile(
    r"comfy-test/(debian|temporary):.+|.+/(base|python|wine|torch|requirements|lane|static|system|toolkit|sidecar|scenarios|firefox|terminal|dependencies|host):[0-9a-f]{16}"
)


class ImageRecord(Data):
    """The inputs of a lane image, which are stored in one of its labels."""

    schema_version: int = Field(default=1, alias="schema")
    recipe: str
    torch_build: str
    torch: str
    python: str | None
    """Python's version, or None if Python came from a base image that the user chose."""
    sources: dict[str, str | None]
    comfyui_source: str
    comfyui_commit: str | None
    comfyui_date: str | None
    comfyui_hash: str | None = None
    """The hash of ComfyUI's files, if they came from a plain folder."""
    frontend: str | None = None
    """The frontend release that replaced the one that ComfyUI pins."""
    base: str
    requirements: str
    target: str = "linux"
    """The image's system, followed by `portable` if the image has the portable bundle."""

    @property
    def comfyui(self) -> str:
        """ComfyUI's short commit and date, as text for the user."""
        day = self.comfyui_date and f"of {self.comfyui_date}"
        return " ".join(filter(None, ["ComfyUI", (self.comfyui_commit or "")[:8], day]))

    @property
    def family(self) -> tuple[str, str, str | None, str, str | None]:
        """A key that is equal for images that differ only in their ComfyUI."""
        return self.torch_build, self.torch, self.python, self.target, self.frontend


@dataclass(frozen=True)
class LocalImage:
    """A lane image that this machine already has."""

    tag: str
    record: ImageRecord
    created: int


def record_of(labels: Mapping[str, str] | None) -> ImageRecord | None:
    """Return the record in an image's labels, or None if there is no valid one.

    An image of a newer comfy-test also gives None, because this version must not use or remove it.
    """
    with suppress(ValidationError):
        return ImageRecord.model_validate_json((labels or {}).get(RECORD, ""))
    return None


def is_our_tag(tag: str) -> bool:
    """Return whether comfy-test made this local or registry tag. A user's image inherits our labels, but no tag."""
    return bool(_OUR_TAG.fullmatch(tag))


def local_images(client: DockerClient) -> list[LocalImage]:
    """Return the engine's lane images, the most recently built first."""
    found = [
        LocalImage(tag, record, image["Created"])
        for image in client.api.images(name="comfy-test/lane")
        if (record := record_of(image["Labels"]))
        for tag in tags_of(image)
        if tag.startswith("comfy-test/lane:")
    ]
    return sorted(found, key=lambda image: image.created, reverse=True)


def prune(client: DockerClient, newest: ImageRecord) -> None:
    """Remove all but the newest few lane images of a family, and the requirements images that are then unused."""
    images = [image for image in local_images(client) if image.record.family == newest.family]
    needed = {image.record.requirements for image in images[:KEPT]}
    for image in images[KEPT:]:
        with suppress(APIError):  # Another run is using the image, so the next prune removes it.
            kinds = ("dependencies", "toolkit", "system")
            variants = (each for kind in kinds for each in client.api.images(name=f"comfy-test/{kind}"))
            for variant in variants:
                if record_of(variant["Labels"]) == image.record:
                    remove(client, variant["Id"])
            remove(client, image.tag)
            if image.record.requirements not in needed:
                remove(client, image.record.requirements)


def remove(client: DockerClient, image: str) -> None:
    """Remove each name that comfy-test gave an image. The image stays if the user has also tagged it."""
    attributes = client.images.get(image).attrs
    tags = tags_of(attributes)
    for name in filter(is_our_tag, tags) if tags else attributes["RepoDigests"] or [attributes["Id"]]:
        client.api.remove_image(name)
