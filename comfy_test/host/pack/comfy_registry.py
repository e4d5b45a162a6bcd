"""The client of the Comfy Registry's API, which calls a pack a node."""

from __future__ import annotations

import re
from functools import cache

import requests

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.http import get
from comfy_test.host.settings.sources import Sources, setting, without_credentials

COMFY_REGISTRY = "https://api.comfy.org"
_ID = re.compile(r"\w[\w.-]{0,99}", re.ASCII)


@cache
def repository_of(pack_id: str, sources: Sources) -> str | None:
    """Return the repository that a pack's publisher gave, which is untrusted text, or None if there is none.

    Raise ConfigError if the Registry has banned the pack, and BrokenError if the Registry can't be used.
    """
    if not _ID.fullmatch(pack_id):
        return None
    address = (sources.comfy_registry or COMFY_REGISTRY).rstrip("/")
    try:
        with get(f"{address}/nodes/{pack_id}", sources, untrusted=True) as response:
            if response.status_code == requests.codes.not_found:
                return None
            response.raise_for_status()
            entry = response.json()
    except requests.RequestException as error:
        cause = without_credentials(str(error))
        raise BrokenError(f"The Comfy Registry can't be asked: {cause}. Check {setting('comfy_registry')}.") from None
    if not isinstance(entry, dict):
        return None
    if entry.get("status") == "NodeStatusBanned":
        raise ConfigError("The Comfy Registry has banned that pack.")
    return repository if isinstance(repository := entry.get("repository"), str) else None
