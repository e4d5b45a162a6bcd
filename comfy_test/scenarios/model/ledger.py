"""ledger.json, which records whose library and settings are live on a site, and where the other owners' are kept."""

from __future__ import annotations

from itertools import product
from pathlib import Path

from pydantic import Field, JsonValue

from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored

USER, KNOWN = "user", "known"
"""Two owners of a library. Every other owner is a run, named by its id."""
LEDGER = "ledger.json"

BackupId = str | int


class Ledger(Data):
    """The content of a site's ledger.json."""

    schema_version: int = Field(default=1, alias="schema")
    token: str = ""
    """A random text in the note of each backup that was made under this ledger. No other backup is ever deleted."""
    address: str = ""
    pack: str = ""
    pack_folder: str = ""
    folders: dict[str, str] = {}
    settings_files: tuple[str, ...] = ()
    live: str | None = USER
    """The owner of the live library. It is None during a restore, when the library may contain anything."""
    home: str = USER
    """The owner whose library is restored after a run.

    It is not the user after a run with `putBack` off, or after the known library was loaded.
    """
    in_use: bool = False
    kept: dict[str, BackupId] = {}
    """The backup of each owner's library that is not live."""
    made: tuple[BackupId, ...] = ()
    spare: tuple[BackupId, ...] = ()
    """The backups that are safe to delete: they were restored since, or hold the known library as imported."""
    pins: tuple[BackupId, ...] = ()
    """The user's own backups that are pinned only temporarily."""
    known: tuple[str, BackupId] | None = None
    """The digest of the known library's file, and a backup from just after its import."""
    settings_of: str | None = USER
    kept_settings: dict[str, JsonValue] = {}

    def is_of(self, pack: str, folder: str) -> bool:
        """Return whether this is a pack's ledger. Its title or its folder must match, as it may be renamed or moved."""
        return self.pack == pack or self.pack_folder == folder

    def shares_a_folder_with(self, other: Ledger) -> bool:
        """Return whether any library folder of one ledger is, or is inside, a library folder of the other."""
        pairs = product(map(Path, self.folders.values()), map(Path, other.folders.values()))
        return any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)

    @property
    def at_rest(self) -> bool:
        """Whether the user's library and settings are live, with no run using them and no temporary pins."""
        return self.live == self.settings_of == USER and not (self.in_use or self.pins)


def read_ledger(folder: Path) -> Ledger:
    """Return the ledger in a folder, or a new one if the folder has none."""
    file = folder / LEDGER
    return read_stored(Ledger, file.read_bytes(), str(file)) if file.exists() else Ledger()


def ledgers_in(sites: Path, but: Path | None = None) -> list[Ledger]:
    """Return the ledgers of all sites, except the one in the folder `but`."""
    return [read_ledger(file.parent) for file in sites.glob(f"*/{LEDGER}") if file.parent != but]


def whose(owner: str | None) -> str:
    """Return the words that name an owner's library in a message, such as "your library"."""
    names = {USER: "your library", KNOWN: "the known library", None: "a library that was being restored"}
    return names.get(owner) or f"the library of run {owner}"
