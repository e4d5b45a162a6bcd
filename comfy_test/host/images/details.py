"""An image's details, also where the engine leaves them out."""

from __future__ import annotations

import uuid
from contextlib import suppress

from docker import DockerClient
from docker.errors import APIError
from docker.models.images import Image

from comfy_test.executors import janitor
from comfy_test.executors.docker import remove_container
from comfy_test.executors.engine import architecture_of
from comfy_test.host.signals import uninterrupted


def inspected(client: DockerClient, name: str) -> Image:
    """With its labels, config and architecture.

    The containerd store doesn't download a layer that it has unpacked before from another compression, as when CI
    has pushed this machine's base image again. Such an image runs, but only a container of it tells its config.
    """
    image = client.images.get(name)
    if not image.attrs.get("Os"):
        # It is never started. It gets no label of ours, since the caller asks whether the image has that.
        container = f"comfy-test-{uuid.uuid4().hex[:12]}-details"
        with uninterrupted(), suppress(APIError):  # It has no command, or is for another platform.
            janitor.mind(container)
            try:
                client.api.create_container(name, name=container, use_config_proxy=False)
                config = client.api.inspect_container(container)["Config"]
                image.attrs.update(Config=config, Architecture=architecture_of(client))
            finally:
                remove_container(client, container)
    return image
