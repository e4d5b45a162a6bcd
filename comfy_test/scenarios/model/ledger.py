"""ledger.json: whose library and settings are live on a site, and where the others' are."""

from __future__ import annotations

from itertools import product
from pathlib import Path

from pydantic import Field, JsonValue

from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored

USER, KNOWN = "user", "known"
"""Owners. Every other is a run, by its id."""
LEDGER = "ledger.json"

BackupId = str | int


class Ledger(Data):
    schema_version: int = Field(default=1, alias="schema")
    token: str = ""
    """In the note of each backup that was made under this ledger. No other is ever deleted."""
    address: str = ""
    pack: str = ""
    pack_folder: str = ""
    folders: dict[str, str] = {}
    settings_files: tuple[str, ...] = ()
    live: str | None = USER
    """None while a restore is under way: the library may then be anything."""
    home: str = USER
    """Whose library a run gives back. It is not the user's after `putBack` was off, or the known one was loaded."""
    in_use: bool = False
    kept: dict[str, BackupId] = {}
    """The library of each owner that is not live."""
    made: tuple[BackupId, ...] = ()
    spare: tuple[BackupId, ...] = ()
    """Those that hold the only copy of nothing: they were restored since, or are of the known library as imported."""
    pins: tuple[BackupId, ...] = ()
    """The user's own backups that are pinned only for now."""
    known: tuple[str, BackupId] | None = None
    """The digest of the known library's file, and a backup from just after its import."""
    settings_of: str | None = USER
    kept_settings: dict[str, JsonValue] = {}

    def is_of(self, pack: str, folder: str) -> bool:
        """A pack may be renamed or moved."""
        return self.pack == pack or self.pack_folder == folder

    def shares_a_folder_with(self, other: Ledger) -> bool:
        pairs = product(map(Path, self.folders.values()), map(Path, other.folders.values()))
        return any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)

    @property
    def at_rest(self) -> bool:
        return self.live == self.settings_of == USER and not (self.in_use or self.pins)


def read_ledger(folder: Path) -> Ledger:
    file = folder / LEDGER
    return read_stored(Ledger, file.read_bytes(), str(file)) if file.exists() else Ledger()


def ledgers_in(sites: Path, but: Path | None = None) -> list[Ledger]:
    return [read_ledger(file.parent) for file in sites.glob(f"*/{LEDGER}") if file.parent != but]


def whose(owner: str | None) -> str:
    names = {USER: "your library", KNOWN: "the known library", None: "a library that was being restored"}
    return names.get(owner) or f"the library of run {owner}"
