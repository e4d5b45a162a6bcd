"""The download caches. Each pack has its own volume, so that no pack can tamper with another's downloads."""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from docker import DockerClient
from docker.errors import APIError, NotFound

from comfy_test.executors.docker.engine import MANAGED
from comfy_test.host.lane.delivery import INBOX
from comfy_test.host.pack.checkout import Checkout, url_of
from comfy_test.host.settings.sources import without_credentials

PLACE = f"{INBOX}/cache"
KEPT = 10
_OF = "comfy-test.downloads-of"
_KEY = "comfy-test.cache-key"


def owner_of(named: str) -> str:
    """Return a cache's owner, which is the folder or URL that the user gave. A pack could fake its name or remote."""
    folder = Path(named or ".").expanduser()
    return str(folder.resolve()) if folder.is_dir() else without_credentials(url_of(named) or named)


def may_download(packs: Iterable[Checkout]) -> bool:
    """Return whether any of the packs has a requirements.txt, and so can use a download cache."""
    return any("requirements.txt" in pack.source.files for pack in packs)


def volume_for(client: DockerClient, owner: str) -> tuple[str, str]:
    """Return the name of a pack's cache volume and the key of its manifest. Create the volume if it is missing.

    The key is in a label, which no lane can read. The oldest volumes are removed to make room for a new one.
    """
    name = f"comfy-test-downloads-{hashlib.sha256(owner.encode(errors='backslashreplace')).hexdigest()[:24]}"
    if name in (known := caches(client)) and not _key_of(client, name) and remove_caches(client, [name]):
        del known[name]
    if name not in known:
        remove_caches(client, list(known)[: max(0, len(known) + 1 - KEPT)])
        labels = {MANAGED: "true", _OF: owner.encode(errors="replace").decode(), _KEY: secrets.token_hex()}
        client.api.create_volume(name, labels=labels)
    return name, _key_of(client, name) or secrets.token_hex()


def _key_of(client: DockerClient, volume: str) -> str | None:
    return (client.api.inspect_volume(volume)["Labels"] or {}).get(_KEY)


def caches(client: DockerClient) -> dict[str, str]:
    """Return the pack of each cache volume, by volume name and the oldest first."""
    volumes = client.api.volumes(filters={"label": _OF})["Volumes"] or ()
    return {each["Name"]: each["Labels"][_OF] for each in sorted(volumes, key=lambda each: each.get("CreatedAt", ""))}


def remove_caches(client: DockerClient, names: Iterable[str]) -> list[str]:
    """Remove cache volumes, and return those that were removed. A volume that a lane is using stays."""
    gone = []
    for name in names:
        with suppress(APIError, NotFound):
            client.api.remove_volume(name)
            gone.append(name)
    return gone
