"""Short-lived containers that are not lanes, such as those that build an image, query a GPU or run xterm."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from docker import DockerClient

from comfy_test.executors.docker import janitor
from comfy_test.executors.docker.engine import MANAGED
from comfy_test.executors.docker.executor import remove_container
from comfy_test.host.io.signals import uninterrupted


@contextmanager
def temporary_container(
    client: DockerClient,
    purpose: str,
    image: str,
    command: Sequence[str],
    limits: Mapping[str, Any],
    labels: Mapping[str, str] | None = None,
    entrypoint: list[str] | None = None,
) -> Iterator[str]:
    """Create a container without starting it, and yield its name. It is removed even if this process is killed."""
    name = f"comfy-test-{uuid.uuid4().hex[:12]}-{purpose}"
    try:
        with uninterrupted():
            janitor.register(name)
            client.api.create_container(
                image,
                list(command),
                entrypoint=entrypoint,
                name=name,
                labels={MANAGED: "true", **(labels or {})},
                host_config=client.api.create_host_config(**limits),
                use_config_proxy=False,
            )
        yield name
    finally:
        with uninterrupted():
            remove_container(client, name)
