"""The code that pulls and pushes images, each named `REGISTRY/<kind>:<machine-independent tag>`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from docker import DockerClient
from docker.errors import APIError
from docker.utils import parse_repository_tag

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import MANAGED, image_id
from comfy_test.host.images.names import PUBLISHED, digests_of, inspected
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.io.signals import stoppable
from comfy_test.host.settings.sources import credentials_in, setting
from comfy_test.model.finding import size_text
from comfy_test.outage import outage_line

# Several registries answer "denied" for a repository that doesn't exist.
_ABSENT = re.compile(r"not found|manifest unknown|name unknown|denied|unauthorized", re.IGNORECASE)


def name_in(registry: str, stage: Stage) -> str:
    """Return the name of a stage's image in a registry."""
    return f"{registry}/{stage.tag.removeprefix('comfy-test/')}"


def pull_furthest(client: DockerClient, registry: str, stages: Sequence[Stage], journal: Journal) -> Stage | None:
    """Pull the last of the stages that the registry has, tag it with the stage's own tag, and return that stage."""
    for stage in reversed([stage for stage in stages if stage.kind in PUBLISHED]):
        name = name_in(registry, stage)
        with building(name, journal):
            if image_id(client, name) or _pull(client, name, journal):
                if not inspected(client, name).labels.get(MANAGED):
                    raise BrokenError(f"{name} was not built by comfy-test. Check {setting('registry')}.")
                client.api.tag(name, *parse_repository_tag(stage.tag))
                return stage
    return None


def push(client: DockerClient, image: str, name: str, journal: Journal) -> str:
    """Push an image under `name`, and return its name by digest."""
    if any(credentials_in(layer["CreatedBy"]) for layer in client.images.get(image).history()):
        raise ConfigError(
            f"{image} was built from a source whose URL has a login, and its history shows that to anyone who pulls "
            "it. Build it from sources that need none."
        )
    repository, tag = parse_repository_tag(name)
    journal.step(f"Pushing {name}", kind="slow")
    client.api.tag(image, repository, tag)
    try:
        items = list(transfer(lambda: client.api.push(repository, tag, stream=True, decode=True), journal))
    except TransferError as error:
        # Otherwise a later run would assume that this tag came from the registry.
        client.api.remove_image(name, noprune=True)
        raise BrokenError(
            f"{name} can't be pushed: {error}. Check {setting('registry')}, and `docker login`."
        ) from None
    digest = next(match[0] for item in items if (match := re.search(r"sha256:\w{64}", item.get("status", ""))))
    if f"{repository}@{digest}" not in digests_of(client.images.get(name).attrs):
        _pull(client, name, journal)  # Podman records the digest only on a pull, which here downloads no layer.
    return f"{repository}@{digest}"


def digest_in(client: DockerClient, registry: str | None, image: str) -> str | None:
    """Return an image's name by digest in `registry`, or in any registry if that is None."""
    digests = digests_of(client.images.get(image).attrs)
    return next((digest for digest in digests if not registry or digest.startswith(f"{registry}/")), None)


class TransferError(Exception):
    """A pull or a push failed. Its text is the engine's."""


def transfer(start: Callable[[], Iterator[Any]], journal: Journal) -> Iterator[dict[str, Any]]:
    """Yield the engine's messages about a pull or a push, and log the progress about once a second."""
    logged_at = 0.0
    try:
        for item in stoppable(start()):
            if error := error_in(item):
                raise TransferError(error.strip().rstrip("."))
            if item.get("status") and (not item.get("progressDetail") or journal.now() - logged_at > 1):
                logged_at = journal.now()
                journal.log(" ".join(filter(None, (item.get("id"), item["status"], _progress_in(item)))), "build")
            yield item
    except APIError as error:
        raise TransferError(str(error.explanation).rstrip(".")) from None


def error_in(item: Mapping[str, Any]) -> str | None:
    """Return the error in one message of a build, a pull or a push. The message's `error` key is deprecated."""
    if "errorDetail" not in item and "error" not in item:
        return None
    return (item.get("errorDetail") or {}).get("message") or item.get("error") or "the engine gave no cause"


def _progress_in(item: Mapping[str, Any]) -> str:
    detail = item.get("progressDetail") or {}
    if detail.get("units") or not detail.get("current"):  # Progress that has units counts something other than bytes.
        return ""
    total = f" of {size_text(detail['total'], decimal=True)}" if detail.get("total", 0) > 0 else ""
    return size_text(detail["current"], decimal=True) + total


def pull(client: DockerClient, name: str, journal: Journal) -> None:
    """Pull an image and log the progress. Raise TransferError if that fails."""
    repository, tag = parse_repository_tag(name)
    list(transfer(lambda: client.api.pull(repository, tag or "latest", stream=True, decode=True), journal))


def is_absence(cause: str) -> bool:
    """Return whether an error means that the registry answered, and has no such image for this user."""
    return not outage_line(cause) and bool(_ABSENT.search(cause))


def _pull(client: DockerClient, name: str, journal: Journal) -> bool:
    journal.step(f"Pulling {name}", kind="slow")
    try:
        pull(client, name, journal)
    except TransferError as error:
        if not is_absence(str(error)):
            raise BrokenError(f"{name} can't be pulled: {error}. Check {setting('registry')}, or unset it.") from None
        journal.step(f"The registry does not have the image: {error}")
        return False
    return True
