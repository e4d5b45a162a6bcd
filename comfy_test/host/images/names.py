"""An image's names and details, which each kind of engine reports differently."""

from __future__ import annotations

import re
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from docker import DockerClient
from docker.errors import APIError
from docker.models.images import Image

from comfy_test.executors.docker import janitor
from comfy_test.executors.docker.engine import architecture_of
from comfy_test.executors.docker.executor import remove_container
from comfy_test.host.io.signals import uninterrupted
from comfy_test.model.lock import LockedImage

PUBLISHED = ("torch", "requirements", "lane", "system", "toolkit", "sidecar", "host")
"""The stages that are pushed to a registry. A newer ComfyUI is built on `requirements`, or else on `torch`."""

_ADDED_BY_PODMAN = re.compile(r"^(localhost|docker\.io)/(?=comfy-test/)")
_BY_DIGEST = re.compile(r"[^@]+@sha256:[0-9a-f]{64}")


def tags_of(image: Mapping[str, Any]) -> list[str]:
    """Return an image's tags, in the same form for every engine.

    Podman puts a registry before a local name, and the containerd store counts a pulled digest as a tag.
    """
    tags = (tag for tag in image.get("RepoTags") or () if "@" not in tag and tag != "<none>:<none>")
    return [_ADDED_BY_PODMAN.sub("", tag) for tag in tags]


def digests_of(image: Mapping[str, Any]) -> tuple[str, ...]:
    """Return an image's names by digest in the registries that comfy-test pushed it to or pulled it from.

    Podman and the containerd store also report a digest for each local name, which no registry has.
    """
    named = filter(can_be_pulled, image.get("RepoDigests") or ())
    return tuple(name for name in named if name.partition("@")[0].endswith(tuple(f"/{kind}" for kind in PUBLISHED)))


def same_image(one: LockedImage, other: LockedImage) -> bool:
    """Return whether two locked images are the same, by id or by digest.

    An id is the config's digest on the classic store, and the manifest's on the containerd store and a cluster.
    """
    first, second = ({each.id, *(name.partition("@")[2] for name in each.digests)} for each in (one, other))
    return not first.isdisjoint(second)


def can_be_pulled(name: str) -> bool:
    """Return whether `name` is a name by digest that is not in one of comfy-test's local repositories."""
    return bool(_BY_DIGEST.fullmatch(name)) and not _ADDED_BY_PODMAN.sub("", name).startswith("comfy-test/")


def inspected(client: DockerClient, name: str) -> Image:
    """Return an image with its labels, config and architecture, even if the engine leaves them out.

    The containerd store doesn't download a layer that it has already unpacked from another compression, as when CI has
    pushed this machine's base image again. Such an image runs, but only a container of it shows its config.
    """
    image = client.images.get(name)
    if not image.attrs.get("Os"):
        # The container is never started. It gets no label of ours, because the caller checks the image for that label.
        container = f"comfy-test-{uuid.uuid4().hex[:12]}-details"
        # Creating it fails if the image has no command, or is for another platform.
        with uninterrupted(), suppress(APIError):
            janitor.register(container)
            try:
                client.api.create_container(name, name=container, use_config_proxy=False)
                config = client.api.inspect_container(container)["Config"]
                image.attrs.update(Config=config, Architecture=architecture_of(client))
            finally:
                remove_container(client, container)
    return image
