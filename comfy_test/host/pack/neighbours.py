"""The neighbours, which are the packs that a pack is tested beside."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.pack.checkout import name_in, url_of
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.config import PeerPack

_AT_A_REF = re.compile(r"(?P<repo>.*[^/]/[^/@]+)@(?P<ref>[^@:]+)")


@dataclass(frozen=True)
class Neighbour:
    """A pack to test beside the pack under test."""

    name: str
    source: PeerPack | Path
    """The neighbour's repository or folder. Only the user's own --with can name a folder."""


def neighbour_named(spec: str) -> Neighbour:
    """Return the neighbour for a value of --with: a folder, or a repository with an optional `@ref`."""
    if (folder := Path(spec or "-").expanduser()).is_dir():
        if not (folder / "__init__.py").is_file():
            raise ConfigError(f"--with names {folder.resolve()}, which is not a node pack: it has no __init__.py.")
        return Neighbour(folder.resolve().name, folder.resolve())
    at = _AT_A_REF.fullmatch(spec)
    return neighbour_at(PeerPack(repo=at["repo"], branch=at["ref"]) if at else PeerPack(repo=spec))


def neighbour_at(peer: PeerPack) -> Neighbour:
    """Return the neighbour for a repository, or raise ConfigError if its address is invalid."""
    if (url := url_of(peer.repo)) is None:
        raise ConfigError(f"The neighbour '{without_credentials(peer.repo)}' is not a folder, owner/repo or git URL.")
    return Neighbour(name_in(url), peer)


def others_among(neighbours: Iterable[Neighbour], taken: Collection[str]) -> tuple[Neighbour, ...]:
    """Return the first neighbour of each name, without those that have the name of the pack or of a peer."""
    found = set(map(str.casefold, taken))
    kept: list[Neighbour] = []
    for neighbour in neighbours:
        if neighbour.name.casefold() not in found:
            found.add(neighbour.name.casefold())
            kept.append(neighbour)
    return tuple(kept)
