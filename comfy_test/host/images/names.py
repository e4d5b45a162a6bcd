"""An image's names, which each kind of engine reports in its own way."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from comfy_test.model.lock import LockedImage

PUBLISHED = ("requirements", "lane", "system", "toolkit", "sidecar")
"""The stages that go to a registry. With `requirements`, a ComfyUI newer than the registry's costs only the last."""

_ADDED_BY_PODMAN = re.compile(r"^(localhost|docker\.io)/(?=comfy-test/)")
_BY_DIGEST = re.compile(r"[^@]+@sha256:[0-9a-f]{64}")


def tags_of(image: Mapping[str, Any]) -> list[str]:
    """Podman puts a registry before a local name, and the containerd store counts a pulled digest as a tag."""
    tags = (tag for tag in image.get("RepoTags") or () if "@" not in tag and tag != "<none>:<none>")
    return [_ADDED_BY_PODMAN.sub("", tag) for tag in tags]


def digests_of(image: Mapping[str, Any]) -> tuple[str, ...]:
    """Its names by digest in the registries that this tool has pushed it to or pulled it from.

    Podman and the containerd store also report a digest for each local name, which no registry has.
    """
    named = filter(can_be_pulled, image.get("RepoDigests") or ())
    return tuple(name for name in named if name.partition("@")[0].endswith(tuple(f"/{kind}" for kind in PUBLISHED)))


def same_image(one: LockedImage, other: LockedImage) -> bool:
    """An id is the config's digest on the classic store, and the manifest's on the containerd store and a cluster."""
    first, second = ({each.id, *(name.partition("@")[2] for name in each.digests)} for each in (one, other))
    return not first.isdisjoint(second)


def can_be_pulled(name: str) -> bool:
    """Whether it is a name by digest, and not of one of this tool's local repositories."""
    return bool(_BY_DIGEST.fullmatch(name)) and not _ADDED_BY_PODMAN.sub("", name).startswith("comfy-test/")
