"""The images that comfy-test has put on the engine, and which of them are no longer needed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from docker import DockerClient
from docker.errors import APIError, NotFound

from comfy_test.executors.docker.engine import MANAGED
from comfy_test.host.images.catalogue import RECORD, ImageRecord, is_our_tag, record_of, remove
from comfy_test.host.images.labels import DESCRIPTION, TITLE
from comfy_test.host.images.names import digests_of, tags_of
from comfy_test.host.images.stages import runs_in

_ON_A_LANE = ("system", "toolkit")
_ON_A_BASE = ("sidecar", "static", "terminal", "scenarios", "firefox")


@dataclass(frozen=True)
class Image:
    """One of comfy-test's images, as `docker list` and `docker prune` see it."""

    id: str
    name: str
    kind: str
    contents: str
    created: int
    size: int
    own_size: int
    """The size without that of the parent image."""
    layers: tuple[str, ...]
    digests: tuple[str, ...] = ()
    record: ImageRecord | None = None
    held: str | None = None
    """The reason why comfy-test must not remove the image, if there is one."""

    def is_built_on(self, other: Image) -> bool:
        """Return whether this image is built on `other`, or has the same layers."""
        return self.layers[: len(other.layers)] == other.layers


def inventory(client: DockerClient) -> list[Image]:
    """Return comfy-test's images on the engine, the oldest first."""
    in_use = {container["ImageID"] for container in client.api.containers(all=True)}
    listed = client.api.images(filters={"label": f"{MANAGED}=true"})
    seen = []
    for row in listed:
        with suppress(NotFound):  # Another run has just removed the image.
            seen.append((row, client.images.get(row["Id"]).attrs))
    layers = {row["Id"]: tuple(details["RootFS"].get("Layers") or ()) for row, details in seen}
    sizes = {layers[row["Id"]]: row["Size"] for row, _ in seen}
    named = {layers[row["Id"]] for row, details in seen if tags_of(details)}
    found = []
    for row, details in seen:
        labels, tags, own = row["Labels"], tags_of(details), layers[row["Id"]]
        ours = sorted(filter(is_our_tag, tags), key=lambda tag: not tag.startswith("comfy-test/"))
        if tags and not ours:  # This is the user's own image, built on one of comfy-test's.
            continue
        name = next(iter(ours or digests_of(details)), row["Id"].removeprefix("sha256:")[:12])
        held = {
            "a container uses it": row["Id"] in in_use,
            f"it is also named {', '.join(tag for tag in tags if tag not in ours)}": len(tags) > len(ours),
            "a later comfy-test made it": RECORD in labels and not record_of(labels),
        }
        below = max((size for under, size in sizes.items() if under != own and own[: len(under)] == under), default=0)
        if not ours and own in named:
            below = row["Size"]
        found.append(
            Image(
                id=row["Id"],
                name=name,
                kind=labels.get(TITLE, "debian").removeprefix("comfy-test "),
                contents=labels.get(DESCRIPTION, "Debian and Python"),
                created=row["Created"],
                size=row["Size"],
                own_size=max(0, row["Size"] - below),
                layers=own,
                digests=digests_of(details),
                record=record_of(labels),
                held=next((reason for reason, holds in held.items() if holds), None),
            )
        )
    return sorted(found, key=lambda image: (image.created, len(image.layers)))


def unneeded(images: Sequence[Image], everything: bool) -> list[Image]:
    """Return the images to remove, each before its parent.

    Unless `everything` is set, the newest lane of each torch and Python stays, with all images that it needs.
    """
    kept = [image for image in images if image.held]
    if not everything:
        usable = [image for image in images if image.kind == "lane" and image.record and is_our_tag(image.name)]
        lanes = {i.record.family: i for i in usable if i.record and runs_in(i.record.recipe)}.values()
        bases = [image for image in images if image.kind == "base" and any(lane.is_built_on(image) for lane in lanes)]
        kept += [*lanes, *(i for i in images if i.kind in _ON_A_LANE and any(map(i.is_built_on, lanes)))]
        # A pulled sidecar is not built on a base image of this engine, so the newest sidecar stays too.
        beside = {(i.kind, base.id): i for i in images if i.kind in _ON_A_BASE for base in bases if i.is_built_on(base)}
        kept += [*beside.values(), *[image for image in images if image.kind == "sidecar"][-1:]]
    # The engine lists an untagged image only if it has no child, although another image may have the same layers.
    needed = [i for i in images if i.held or (is_our_tag(i.name) and any(each.is_built_on(i) for each in kept))]
    spare = [image for image in images if image not in needed]
    return sorted(spare, key=lambda image: len(image.layers), reverse=True)


def discard(client: DockerClient, image: Image) -> str | None:
    """Remove an image. Return the engine's reason if it refuses."""
    try:
        remove(client, image.id)
    except NotFound:  # The image was removed together with its child.
        return None
    except APIError as error:
        return str(error.explanation)
    return None
