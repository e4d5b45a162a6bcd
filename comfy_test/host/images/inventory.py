"""The images that this tool has put on the engine, and which of them are no longer needed."""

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
    id: str
    name: str
    kind: str
    contents: str
    created: int
    size: int
    own_size: int
    """Less the image that it stands on."""
    layers: tuple[str, ...]
    digests: tuple[str, ...] = ()
    record: ImageRecord | None = None
    held: str | None = None
    """Why it is not this tool's to remove."""

    def stands_on(self, other: Image) -> bool:
        return self.layers[: len(other.layers)] == other.layers


def inventory(client: DockerClient) -> list[Image]:
    """Oldest first."""
    in_use = {container["ImageID"] for container in client.api.containers(all=True)}
    listed = client.api.images(filters={"label": f"{MANAGED}=true"})
    seen = []
    for row in listed:
        with suppress(NotFound):  # Another run has just removed it.
            seen.append((row, client.images.get(row["Id"]).attrs))
    layers = {row["Id"]: tuple(details["RootFS"].get("Layers") or ()) for row, details in seen}
    sizes = {layers[row["Id"]]: row["Size"] for row, _ in seen}
    named = {layers[row["Id"]] for row, details in seen if tags_of(details)}
    found = []
    for row, details in seen:
        labels, tags, own = row["Labels"], tags_of(details), layers[row["Id"]]
        ours = sorted(filter(is_our_tag, tags), key=lambda tag: not tag.startswith("comfy-test/"))
        if tags and not ours:  # The user's own, built on one of ours.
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
    """Each before what it stands on. The newest lane of each torch and Python stays, with all that it needs."""
    kept = [image for image in images if image.held]
    if not everything:
        usable = [image for image in images if image.kind == "lane" and image.record and is_our_tag(image.name)]
        lanes = {i.record.family: i for i in usable if i.record and runs_in(i.record.recipe)}.values()
        bases = [image for image in images if image.kind == "base" and any(lane.stands_on(image) for lane in lanes)]
        kept += [*lanes, *(i for i in images if i.kind in _ON_A_LANE and any(map(i.stands_on, lanes)))]
        # A sidecar that was pulled stands on no base of this engine's, so the newest stays too.
        beside = {(i.kind, base.id): i for i in images if i.kind in _ON_A_BASE for base in bases if i.stands_on(base)}
        kept += [*beside.values(), *[image for image in images if image.kind == "sidecar"][-1:]]
    # The engine lists an image with no name only if none stands on it, though another may have the same layers.
    needed = [i for i in images if i.held or (is_our_tag(i.name) and any(each.stands_on(i) for each in kept))]
    spare = [image for image in images if image not in needed]
    return sorted(spare, key=lambda image: len(image.layers), reverse=True)


def discard(client: DockerClient, image: Image) -> str | None:
    """Returns why the engine refused, if it did."""
    try:
        remove(client, image.id)
    except NotFound:  # It went with an image that stood on it.
        return None
    except APIError as error:
        return str(error.explanation)
    return None
