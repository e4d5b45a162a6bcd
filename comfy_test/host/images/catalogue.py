"""The lane images that the engine holds, each labelled with what it was made from."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from docker import DockerClient
from docker.errors import APIError
from pydantic import Field, ValidationError

from comfy_test.model.base import Data

RECORD = "comfy-test.record"
KEPT = 5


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
    base: str
    requirements: str


@dataclass(frozen=True)
class LocalImage:
    tag: str
    record: ImageRecord
    created: int


def local_images(client: DockerClient, torch_build: str) -> list[LocalImage]:
    """Most recently built first."""
    found = []
    for image in client.api.images(name="comfy-test/lane"):
        with suppress(ValidationError):  # A later release's image, which isn't ours to use or remove.
            record = ImageRecord.model_validate_json((image["Labels"] or {}).get(RECORD, ""))
            tags = [tag for tag in image["RepoTags"] or () if tag.startswith("comfy-test/lane:")]
            found += [LocalImage(tag, record, image["Created"]) for tag in tags if record.torch_build == torch_build]
    return sorted(found, key=lambda image: image.created, reverse=True)


def prune(client: DockerClient, torch_build: str) -> None:
    """Keeps the last few lane images, and the requirements that they stand on."""
    images = local_images(client, torch_build)
    needed = {image.record.requirements for image in images[:KEPT]}
    for image in images[KEPT:]:
        with suppress(APIError):  # In use by another run; it goes next time.
            for variant in client.api.images(name="comfy-test/system"):
                if variant["Labels"].get(RECORD) == image.record.model_dump_json():
                    client.api.remove_image(variant["Id"])
            client.api.remove_image(image.tag)
            if image.record.requirements not in needed:
                client.api.remove_image(image.record.requirements)
