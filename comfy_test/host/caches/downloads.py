"""Download caches: a volume for each pack, so that no pack can poison another's."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError, NotFound

from comfy_test.executors.engine import MANAGED
from comfy_test.host.delivery import INBOX
from comfy_test.host.pack.checkout import Checkout, url_of
from comfy_test.host.sources import without_credentials

PLACE = f"{INBOX}/cache"
KEPT = 10
_OF = "comfy-test.downloads-of"


def owner_of(named: str) -> str:
    """Where the user said the pack is. Its name and its git remote are the pack's own to choose."""
    folder = Path(named or ".").expanduser()
    return str(folder.resolve()) if folder.is_dir() else without_credentials(url_of(named) or named)


def may_download(packs: Iterable[Checkout]) -> bool:
    return any({"requirements.txt", "install.py"} & set(pack.source.files) for pack in packs)


def volume_for(client: DockerClient, owner: str) -> str:
    """To make room for a new one, the oldest go."""
    name = f"comfy-test-downloads-{hashlib.sha256(owner.encode(errors='backslashreplace')).hexdigest()[:24]}"
    if name not in (known := caches(client)):
        remove_caches(client, list(known)[: max(0, len(known) + 1 - KEPT)])
        client.api.create_volume(name, labels={MANAGED: "true", _OF: owner.encode(errors="replace").decode()})
    return name


def caches(client: DockerClient) -> dict[str, str]:
    """Each volume's pack, oldest first."""
    volumes = client.api.volumes(filters={"label": _OF})["Volumes"] or ()
    return {each["Name"]: each["Labels"][_OF] for each in sorted(volumes, key=lambda each: each.get("CreatedAt", ""))}


def remove_caches(client: DockerClient, names: Iterable[str]) -> list[str]:
    """Returns those that went. One that a lane is using stays."""
    gone = []
    for name in names:
        with suppress(APIError, NotFound):
            client.api.remove_volume(name)
            gone.append(name)
    return gone
