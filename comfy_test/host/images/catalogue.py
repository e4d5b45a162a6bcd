"""The lane images that the engine holds, each labelled with what it was made from."""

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
    r"comfy-test/(debian|temporary):.+|.+/(base|python|wine|torch|requirements|lane|static|system|toolkit|sidecar|scenarios|firefox|terminal|dependencies):[0-9a-f]{16}"
)


class ImageRecord(Data):
    schema_version: int = Field(default=1, alias="schema")
    recipe: str
    torch_build: str
    torch: str
    python: str | None
    """None if a base image of the user's choice brought it."""
    sources: dict[str, str | None]
    comfyui_source: str
    comfyui_commit: str | None
    comfyui_date: str | None
    comfyui_hash: str | None = None
    """Of a plain folder's content."""
    frontend: str | None = None
    """The release that took the place of the one that ComfyUI pins."""
    base: str
    requirements: str
    target: str = "linux"
    """Its system, and after it `portable` if it holds the bundle."""

    @property
    def comfyui(self) -> str:
        day = self.comfyui_date and f"of {self.comfyui_date}"
        return " ".join(filter(None, ["ComfyUI", (self.comfyui_commit or "")[:8], day]))

    @property
    def family(self) -> tuple[str, str, str | None, str, str | None]:
        """Images that differ only in their ComfyUI."""
        return self.torch_build, self.torch, self.python, self.target, self.frontend


@dataclass(frozen=True)
class LocalImage:
    tag: str
    record: ImageRecord
    created: int


def record_of(labels: Mapping[str, str] | None) -> ImageRecord | None:
    """None also for a later release's image, which isn't ours to use or remove."""
    with suppress(ValidationError):
        return ImageRecord.model_validate_json((labels or {}).get(RECORD, ""))
    return None


def is_our_tag(tag: str) -> bool:
    """One that this tool gave, here or in a registry. A user's own image inherits our labels, but not that."""
    return bool(_OUR_TAG.fullmatch(tag))


def local_images(client: DockerClient) -> list[LocalImage]:
    """Most recently built first."""
    found = [
        LocalImage(tag, record, image["Created"])
        for image in client.api.images(name="comfy-test/lane")
        if (record := record_of(image["Labels"]))
        for tag in tags_of(image)
        if tag.startswith("comfy-test/lane:")
    ]
    return sorted(found, key=lambda image: image.created, reverse=True)


def prune(client: DockerClient, newest: ImageRecord) -> None:
    """Keeps the last few lane images of that family, and the requirements that they stand on."""
    images = [image for image in local_images(client) if image.record.family == newest.family]
    needed = {image.record.requirements for image in images[:KEPT]}
    for image in images[KEPT:]:
        with suppress(APIError):  # In use by another run; it goes next time.
            kinds = ("dependencies", "toolkit", "system")
            variants = (each for kind in kinds for each in client.api.images(name=f"comfy-test/{kind}"))
            for variant in variants:
                if record_of(variant["Labels"]) == image.record:
                    remove(client, variant["Id"])
            remove(client, image.tag)
            if image.record.requirements not in needed:
                remove(client, image.record.requirements)


def remove(client: DockerClient, image: str) -> None:
    """By each name that this tool gave it. Under a name of the user's, it stays."""
    attributes = client.images.get(image).attrs
    tags = tags_of(attributes)
    for name in filter(is_our_tag, tags) if tags else attributes["RepoDigests"] or [attributes["Id"]]:
        client.api.remove_image(name)
