"""What the lifecycle asks of a library, whichever way it is backed up."""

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
    id: BackupId
    note: str | None = None
    pinned: bool


class LibraryBackend(Protocol):
    def backups(self) -> list[Backup]: ...

    def back_up(self, note: str) -> BackupId: ...

    def pin(self, backup: BackupId, pinned: bool) -> None: ...

    def restore(self, backup: BackupId) -> None: ...

    def delete(self, backup: BackupId) -> None: ...

    def load_known(self, path: Path) -> None:
        """In place of all that the library holds."""

    def contents(self) -> JsonValue: ...

    def only_in(self, backup: BackupId) -> list[str] | None:
        """What that backup has and the live library lacks, or None if only restoring it would tell."""

    def read_settings(self) -> JsonValue: ...

    def write_settings(self, settings: JsonValue) -> None: ...


def check_hooks(module: ModuleType, library: Library) -> None:
    wanted = ["backups", "back_up", "pin", "restore", "delete", *["load_known"] * bool(library.known)]
    if any(hasattr(module, name) for name in ("read_settings", "write_settings")):
        wanted += ["read_settings", "write_settings"]
        if library.settings_files:
            raise ConfigError(f"Both {module.__name__}.py and `settings_files` would save the settings. Keep one.")
    if lacking := [name for name in wanted if not callable(getattr(module, name, None))]:
        raise ConfigError(f"The library's hooks, {module.__name__}.py, lack: {', '.join(lacking)}.")


class HookShelf:
    """The app's own backup API, through the pack's functions. Each takes the site first."""

    def __init__(self, module: ModuleType, site: object) -> None:
        self._module, self._site = module, site

    def backups(self) -> list[Backup]:
        backups: list[Backup] = self._asked("backups", list[Backup])
        return backups

    def back_up(self, note: str) -> BackupId:
        backup: BackupId = self._asked("back_up", BackupId, note)
        return backup

    def pin(self, backup: BackupId, pinned: bool) -> None:
        self._module.pin(self._site, backup, pinned)

    def restore(self, backup: BackupId) -> None:
        self._module.restore(self._site, backup)

    def delete(self, backup: BackupId) -> None:
        self._module.delete(self._site, backup)

    def load_known(self, path: Path) -> None:
        self._module.load_known(self._site, path)

    def contents(self) -> JsonValue:
        contents: JsonValue = self._asked("contents", JsonValue)
        return contents

    def only_in(self, backup: BackupId) -> list[str] | None:
        return None

    def read_settings(self) -> JsonValue:
        settings: JsonValue = self._asked("read_settings", JsonValue)
        return settings

    def write_settings(self, settings: JsonValue) -> None:
        self._optional("write_settings")(self._site, settings)

    def _optional(self, name: str) -> Callable[..., object]:
        return getattr(self._module, name, lambda *_: None)

    def _asked(self, name: str, kind: Any, *arguments: object) -> Any:
        answer = self._optional(name)(self._site, *arguments)
        try:
            return TypeAdapter(kind).validate_python(answer)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise BrokenError(f"The library's hook `{name}` gave {answer!r:.200}. {place}: {fault['msg']}.") from None
