"""Switches between the user's library and a run's library, so that the user's data can always be put back.

The process may be killed between any two lines, and any method may be the next to run. Three rules make that safe.
Nothing is overwritten before a pinned backup of it is in the ledger. The ledger says that the library has no owner
before a restore begins, and names the owner only after it ends. A pin is in the ledger before it is set.
"""

from __future__ import annotations

import hashlib
import os
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.model.finding import listed
from comfy_test.scenarios.library.backend import Backup, LibraryBackend
from comfy_test.scenarios.library.folders import SettingsFiles
from comfy_test.scenarios.model.ledger import KNOWN, LEDGER, USER, BackupId, Ledger, whose
from comfy_test.scenarios.store.disk import write_whole


class LibraryGuard:
    """Backs up, switches and restores a site's library and settings, and records each step in the ledger."""

    def __init__(
        self,
        ledger: Ledger,
        folder: Path,
        backend: LibraryBackend,
        settings: LibraryBackend | SettingsFiles,
        on_note: Callable[[str], None],
    ) -> None:
        self.ledger = ledger if ledger.token else ledger.model_copy(update={"token": uuid.uuid4().hex[:6]})
        self.backend, self.settings = backend, settings
        self._file, self._on_note = folder / LEDGER, on_note

    def take(self, run: str, known: Path | None) -> bool:
        """Make a run's library and settings live. Return whether the run continues with a library that it had."""
        digest = known and _digest(known)
        self._write(in_use=True)
        self._pin_all()
        self._switch_settings(run)
        if self.ledger.live == run or self._exists(self.ledger.kept.get(run)):
            self._switch(run)
            return True
        if self.ledger.home == run:  # Its backup is gone.
            self._write(home=USER)
        self._switch(self.ledger.home)
        self._back_up_live(f", before run {run}")
        if known and digest:
            self._load(known, digest)
        self._set_live(run)
        return False

    def release(self, run: str, put_back: bool) -> None:
        """End a run's use of the library, and restore the user's settings.

        The library from before the run is restored too, unless `put_back` is false.
        """
        if self.ledger.live == run and not put_back:
            self._write(home=run)
        self._restore_home()
        if self.ledger.live != USER:
            self._on_note(f"The live library is {whose(self.ledger.live)}. The put-back task restores yours.")

    def put_back(self) -> None:
        """Make the user's own library and settings live."""
        self._write(home=USER)
        self._restore_home()

    def put_settings_back(self) -> None:
        """Make the user's own settings live, and leave the library as it is."""
        self._switch_settings(USER)

    def load_known(self, known: Path) -> None:
        """Back up the live library, and replace it with the known library."""
        digest = _digest(known)
        self._back_up_live()
        self._load(known, digest)
        self._set_live(KNOWN, home=KNOWN)
        self.unpin()

    def back_up(self, what: str) -> BackupId:
        """Make a pinned backup of the live library with `what` in its note, and return its id."""
        self._pin_all()
        backup = self.backend.back_up(f"{self._mark} {what}")
        self.backend.pin(backup, True)
        if not any(each.id == backup and each.pinned for each in self.backend.backups()):
            raise BrokenError(f"The backup {backup!r} is not listed as pinned, so it is not safe. Check the hooks.")
        spare = tuple(each for each in self.ledger.spare if each != backup)  # An app may give an id out again.
        self._write(made=(*self.ledger.made, backup), spare=spare)
        return backup

    def delete(self, backup: BackupId) -> None:
        """Remove a backup from the ledger, and then delete it."""
        made, spare = (tuple(each for each in ids if each != backup) for ids in (self.ledger.made, self.ledger.spare))
        self._write(made=made, spare=spare)
        self.backend.delete(backup)

    def clean_up(self, named: Collection[str] = ()) -> tuple[int, dict[BackupId, str]]:
        """Delete the pack's backups, except those that may be the only copy of something and are not `named`.

        Return the number of deleted backups and, for each one that is kept, what it may be the only copy of.
        """
        if self.ledger.live != USER:
            raise ConfigError(f"The live library is {whose(self.ledger.live)}. Run the put-back task first.")
        self._restore_home()
        ours = list(filter(self.is_ours, self.backend.backups()))
        if strays := set(named) - {str(backup.id) for backup in ours}:
            raise ConfigError(f"The pack has no backup {listed(sorted(strays))}. The report task lists them.")
        staying = {each.id: held for each in ours if str(each.id) not in named and (held := self._only_copy(each))}
        kept = {owner: backup for owner, backup in self.ledger.kept.items() if backup in staying}
        settings = {owner: value for owner, value in self.ledger.kept_settings.items() if owner in kept}
        self._write(kept=kept, kept_settings=settings, known=None)
        for backup in ours:
            if backup.id not in staying:
                self.delete(backup.id)
        return len(ours) - len(staying), staying

    def _only_copy(self, backup: Backup) -> str:
        """Describe what a backup may be the only copy of, or return an empty text if there is nothing.

        A run's changes can't be distinguished from what the user saved in the meantime, so both count.
        """
        if backup.id in self.ledger.spare:
            return ""
        if (files := self.backend.only_in(backup.id)) is None:
            return f"what was saved in {(backup.note or 'that library').removeprefix(self._mark).strip()}"
        owners = [owner for owner, kept in self.ledger.kept.items() if kept == backup.id]
        live = self.settings.read_settings()
        changed = any(self.ledger.kept_settings.get(owner, live) != live for owner in owners)
        return listed([*files, "changed settings"] if changed else files)

    def unpin(self) -> None:
        """Unpin the user's backups that were pinned temporarily, unless a run is using the library."""
        if self.ledger.pins and not self.ledger.in_use:
            for backup in self.backend.backups():
                if backup.id in self.ledger.pins:
                    self.backend.pin(backup.id, False)
            self._write(pins=())

    def is_ours(self, backup: Backup) -> bool:
        """Return whether a backup was made under this ledger. Its note decides if it has one, as ids may be reused."""
        return backup.note.startswith(self._mark) if backup.note else backup.id in self.ledger.made

    @property
    def _mark(self) -> str:
        return f"comfy-test {self.ledger.token}:"

    def _restore_home(self) -> None:
        self._switch(self.ledger.home)
        self._switch_settings(USER)
        owners = {self.ledger.live, *self.ledger.kept} - {USER}
        self._write(in_use=False, kept_settings={k: v for k, v in self.ledger.kept_settings.items() if k in owners})
        self.unpin()

    def _switch(self, owner: str) -> None:
        if self.ledger.live == owner:
            return
        backup = self.ledger.kept.get(owner)
        if backup is None or not self._exists(backup):
            raise BrokenError(
                f"The backup {backup} of {whose(owner)} is gone, so nothing was restored. Bring that backup back; "
                f"or, to go on with the library that is live as your own, delete {self._file}."
            )
        before, aside = self._listing(), self._back_up_live()
        with self._overwriting():
            self.backend.restore(backup)
        self._set_live(owner, spare=(*self.ledger.spare, backup))
        if owner == USER:
            self._on_note("Your library is back.")
            after = self._listing()
            if gone := self.backend.only_in(aside) or [entry for entry in before if entry not in after]:
                self._on_note(f"The backup {aside} keeps what is no longer in the library: {listed(gone)}.")

    def _listing(self) -> list[str]:
        """Return what the `contents` hook lists, if there is one. Its failure must not prevent a restore."""
        with suppress(Exception):
            if isinstance(contents := self.backend.contents(), list):
                return list(map(str, contents))
        return []

    @contextmanager
    def _overwriting(self) -> Iterator[None]:
        """Mark the library as having no owner for the block, and keep the settings, which may be stored inside it."""
        holder, kept = self.ledger.settings_of, self.ledger.kept_settings
        if holder:
            kept = kept | {holder: self.settings.read_settings()}
        self._write(live=None, settings_of=None, kept_settings=kept)
        yield
        if holder:
            if self.settings.read_settings() != kept[holder]:
                self.settings.write_settings(kept[holder])
            self._write(settings_of=holder)

    def _back_up_live(self, when: str = "") -> BackupId:
        """Back up the live library, and record the backup for its owner.

        This is done even if it has no owner, because the user may have worked in it during a run or since a kill.
        """
        owner = self.ledger.live
        backup = self.back_up(whose(owner) + (when or f", on {datetime.now():%Y-%m-%d at %H:%M}"))
        if owner:
            self._write(kept=self.ledger.kept | {owner: backup})
        self._on_note(f"The backup {backup} holds {whose(owner)}.")
        return backup

    def _set_live(self, owner: str, **more: Any) -> None:
        self._write(live=owner, kept={key: backup for key, backup in self.ledger.kept.items() if key != owner}, **more)

    def _load(self, known: Path, digest: str) -> None:
        if self.ledger.known and self.ledger.known[0] == digest and self._exists(self.ledger.known[1]):
            with self._overwriting():
                self.backend.restore(self.ledger.known[1])
        else:
            with self._overwriting():
                self.backend.load_known(known)
            imported = self.back_up(f"{whose(KNOWN)}, as imported")
            self._write(known=(digest, imported), spare=(*self.ledger.spare, imported))

    def _switch_settings(self, owner: str) -> None:
        """Make an owner's settings live. An owner that has no settings yet starts with the user's."""
        holder, kept = self.ledger.settings_of, self.ledger.kept_settings
        if holder == owner:
            return
        if holder:
            kept = kept | {holder: self.settings.read_settings()}
        wanted = kept.get(owner, kept[USER])
        if not holder or kept[holder] != wanted:
            self._write(settings_of=None, kept_settings=kept)
            self.settings.write_settings(wanted)
        self._write(settings_of=owner, kept_settings=kept)
        if owner == USER and holder and kept[holder] != wanted:
            self._on_note(f"Your settings are back. Those that were changed meanwhile are kept in {self._file}.")

    def _pin_all(self) -> None:
        """Pin every unpinned backup, so that the app doesn't delete an old one to make room for a new one."""
        loose = [backup for backup in self.backend.backups() if not backup.pinned]
        users = [backup.id for backup in loose if not self.is_ours(backup)]
        self._write(pins=tuple(dict.fromkeys([*self.ledger.pins, *users])))
        for backup in loose:
            self.backend.pin(backup.id, True)
        if loose and not all(backup.pinned for backup in self.backend.backups()):
            raise BrokenError(
                "The library's backups can't be pinned, so a new one could push yours out. Check the hooks."
            )

    def _exists(self, backup: BackupId | None) -> bool:
        return backup is not None and any(each.id == backup for each in self.backend.backups())

    def _write(self, **changes: Any) -> None:
        self.ledger = self.ledger.model_copy(update=changes)
        write_whole(self._file, self.ledger.model_dump_json(indent=1).encode())


def _digest(known: Path) -> str:
    if not known.exists():
        raise ConfigError(f"The known library, {known.name}, is not in the pack. Correct `known` under [library].")
    digest = hashlib.sha256()
    for file in filter(Path.is_file, [known, *sorted(known.rglob("*"))]):
        digest.update(os.fsencode(file.relative_to(known)) + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()
