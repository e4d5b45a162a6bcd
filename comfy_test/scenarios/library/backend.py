"""The interface for backing up and restoring a library, and its implementation by a pack's hooks."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from pydantic import JsonValue, TypeAdapter, ValidationError

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.model.base import Data
from comfy_test.scenarios.model.ledger import BackupId
from comfy_test.scenarios.model.pack import Library


class Backup(Data):
    """One backup of a library. The app never deletes a pinned backup to make room for a new one."""

    id: BackupId
    note: str | None = None
    pinned: bool


class LibraryBackend(Protocol):
    """The operations that `LibraryGuard` needs, however the library is backed up."""

    def backups(self) -> list[Backup]:
        """Return the backups that exist."""

    def back_up(self, note: str) -> BackupId:
        """Back up the live library with a note, and return the backup's id."""

    def pin(self, backup: BackupId, pinned: bool) -> None:
        """Pin or unpin a backup."""

    def restore(self, backup: BackupId) -> None:
        """Replace the live library with a backup."""

    def delete(self, backup: BackupId) -> None:
        """Delete a backup."""

    def load_known(self, path: Path) -> None:
        """Replace the whole live library with the known library at a path."""

    def contents(self) -> JsonValue:
        """Return a description of what the live library contains."""

    def only_in(self, backup: BackupId) -> list[str] | None:
        """List what a backup has and the live library lacks. Return None if only restoring it would show that."""

    def read_settings(self) -> JsonValue:
        """Return the app's current settings."""

    def write_settings(self, settings: JsonValue) -> None:
        """Replace the app's settings with a value that `read_settings` returned."""


def check_hooks(module: ModuleType, library: Library) -> None:
    """Raise ConfigError if a pack's hooks module lacks a required function, or conflicts with `settings_files`."""
    wanted = ["backups", "back_up", "pin", "restore", "delete", *(["load_known"] if library.known else [])]
    if any(hasattr(module, name) for name in ("read_settings", "write_settings")):
        wanted += ["read_settings", "write_settings"]
        if library.settings_files:
            raise ConfigError(f"Both {module.__name__}.py and `settings_files` would save the settings. Keep one.")
    if lacking := [name for name in wanted if not callable(getattr(module, name, None))]:
        raise ConfigError(f"The library's hooks, {module.__name__}.py, lack: {', '.join(lacking)}.")


class HookBackend:
    """A backend that uses the app's own backup API through the pack's hooks. Each hook takes the site first."""

    def __init__(self, module: ModuleType, site: object) -> None:
        self._module, self._site = module, site

    def backups(self) -> list[Backup]:
        """Return the backups that the `backups` hook lists."""
        backups: list[Backup] = self._call_validated("backups", list[Backup])
        return backups

    def back_up(self, note: str) -> BackupId:
        """Call the `back_up` hook, and return the new backup's id."""
        backup: BackupId = self._call_validated("back_up", BackupId, note)
        return backup

    def pin(self, backup: BackupId, pinned: bool) -> None:
        """Pin or unpin a backup with the `pin` hook."""
        self._module.pin(self._site, backup, pinned)

    def restore(self, backup: BackupId) -> None:
        """Replace the live library with a backup, with the `restore` hook."""
        self._module.restore(self._site, backup)

    def delete(self, backup: BackupId) -> None:
        """Delete a backup with the `delete` hook."""
        self._module.delete(self._site, backup)

    def load_known(self, path: Path) -> None:
        """Replace the live library with the known library, with the `load_known` hook."""
        self._module.load_known(self._site, path)

    def contents(self) -> JsonValue:
        """Return what the `contents` hook returns, or None if the pack has no such hook."""
        contents: JsonValue = self._call_validated("contents", JsonValue)
        return contents

    def only_in(self, backup: BackupId) -> list[str] | None:
        """Return None, because hooks can't look inside a backup."""
        return None

    def read_settings(self) -> JsonValue:
        """Return what the `read_settings` hook returns, or None if the pack has no such hook."""
        settings: JsonValue = self._call_validated("read_settings", JsonValue)
        return settings

    def write_settings(self, settings: JsonValue) -> None:
        """Call the `write_settings` hook, if the pack has one."""
        self._optional("write_settings")(self._site, settings)

    def _optional(self, name: str) -> Callable[..., object]:
        return getattr(self._module, name, lambda *_: None)

    def _call_validated(self, name: str, kind: Any, *arguments: object) -> Any:
        answer = self._optional(name)(self._site, *arguments)
        try:
            return TypeAdapter(kind).validate_python(answer)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise BrokenError(f"The library's hook `{name}` gave {answer!r:.200}. {place}: {fault['msg']}.") from None
