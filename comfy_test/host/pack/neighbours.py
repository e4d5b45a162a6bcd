"""The neighbours, which are the packs that a pack is tested beside."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.pack.remote import remote_of
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.config import PeerPack


@dataclass(frozen=True)
class Neighbour:
    """A pack to test beside the pack under test."""

    name: str
    source: PeerPack | Path
    """The neighbour's repository or folder. Only the user's own --with can name a folder."""


def neighbour_named(spec: str) -> Neighbour:
    """Return the neighbour for a value of --with: a folder, a repository with an optional `@ref`, or `id@version`."""
    if (folder := Path(spec or "-").expanduser()).is_dir():
        if not (folder / "__init__.py").is_file():
            raise ConfigError(f"--with names {folder.resolve()}, which is not a node pack: it has no __init__.py.")
        return Neighbour(folder.resolve().name, folder.resolve())
    if (remote := remote_of(spec)) and remote.ref and not remote.in_registry:
        return neighbour_at(PeerPack(repo=spec.rpartition("@")[0], branch=remote.ref))
    return neighbour_at(PeerPack(repo=spec))


def neighbour_at(peer: PeerPack) -> Neighbour:
    """Return the neighbour for a repository, or raise ConfigError if its address is invalid."""
    if (remote := remote_of(peer.repo)) is None:
        shown = without_credentials(peer.repo)
        raise ConfigError(f"The neighbour '{shown}' is not a folder, owner/repo, git URL or id@version.")
    return Neighbour(remote.name, peer)


def others_among(neighbours: Iterable[Neighbour], taken: Collection[str]) -> tuple[Neighbour, ...]:
    """Return the first neighbour of each name, without those that have the name of the pack or of a peer."""
    found = set(map(str.casefold, taken))
    kept: list[Neighbour] = []
    for neighbour in neighbours:
        if neighbour.name.casefold() not in found:
            found.add(neighbour.name.casefold())
            kept.append(neighbour)
    return tuple(kept)
