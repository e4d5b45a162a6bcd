"""Backs up and restores a library that consists of folders, and settings that are files."""

from __future__ import annotations

import base64
import filecmp
import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from pydantic import Field, JsonValue

from comfy_test.errors import ConfigError
from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored
from comfy_test.scenarios.library.backend import Backup
from comfy_test.scenarios.model.ledger import BackupId
from comfy_test.scenarios.store.disk import sync, write_whole

_ABOUT = "snapshot.json"


class _Snapshot(Data):
    schema_version: int = Field(default=1, alias="schema")
    note: str
    folders: dict[str, str]


def located(path: str, source: Path) -> str:
    """Return a path of [library] as an absolute path. Expand variables and `~`, and start from the pack's folder."""
    return str((source / Path(os.path.expandvars(path)).expanduser()).resolve())


def check_places(folders: Iterable[str], files: Iterable[str], protected: Iterable[Path]) -> None:
    """Raise ConfigError if a folder that [library] names is missing, or contains a `protected` path.

    A misspelt path would leave the real library with no backup.
    """
    for folder in (*map(Path, folders), *(Path(file).parent for file in files)):
        if not folder.is_dir():
            raise ConfigError(f"[library] names {folder}, which is not a folder. Correct it, or make the folder.")
    for named in folders:
        if held := next((path for path in protected if path.resolve().is_relative_to(named)), None):
            raise ConfigError(f"[library] names {named}, which holds {held}. Name only the library's own folder.")


class SettingsFiles:
    """An app's settings that are stored in files."""

    def __init__(self, files: Iterable[str]) -> None:
        self._files = [Path(file) for file in files]

    def read_settings(self) -> JsonValue:
        """Return each file's content as base64 by its path, or None for a file that is missing."""
        return {str(f): base64.b64encode(f.read_bytes()).decode() if f.exists() else None for f in self._files}

    def write_settings(self, settings: JsonValue) -> None:
        """Restore the files from a value of `read_settings`, and delete those that were missing then."""
        assert isinstance(settings, dict)
        for file in (file for file in self._files if str(file) in settings):
            if isinstance(content := settings[str(file)], str):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(base64.b64decode(content))  # In place, to keep its owner and mode.
                sync(file)
            else:
                file.unlink(missing_ok=True)

    def shown(self) -> JsonValue:
        """Return each file's content as readable text by its path, or None for a file that is missing."""
        return {str(f): f.read_text("utf-8-sig", "replace") if f.exists() else None for f in self._files}


class FolderBackend(SettingsFiles):
    """A backend whose backups are plain copies of the folders, which a person can use without comfy-test.

    A new backup never causes an old one to be deleted.
    """

    def __init__(self, folders: Mapping[str, str], settings_files: Iterable[str], store: Path) -> None:
        super().__init__(settings_files)
        self._folders, self._store = dict(folders), store

    def backups(self) -> list[Backup]:
        """Return the backups of exactly these folders. Any other would be restored over data that has no backup."""
        files = sorted(self._store.glob(f"*/{_ABOUT}"))
        every = {file.parent.name: read_stored(_Snapshot, file.read_bytes(), str(file)) for file in files}
        return [Backup(id=id, note=s.note, pinned=True) for id, s in every.items() if s.folders == self._folders]

    def back_up(self, note: str) -> BackupId:
        """Copy the folders into a new backup, and return its id. The backup is listed only once it is complete."""
        for unfinished in list(self._store.glob("unfinished-*")):
            _remove(unfinished)
        name = f"{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
        draft = self._store / f"unfinished-{name}"
        for key, folder in self._folders.items():
            _copy(Path(folder), draft / "folders" / key)
        draft.rename(self._store / name)
        write_whole(self._store / name / _ABOUT, _Snapshot(note=note, folders=self._folders).model_dump_json().encode())
        sync(self._store)
        return name

    def pin(self, backup: BackupId, pinned: bool) -> None:
        """Do nothing, because every backup of folders is always pinned."""

    def restore(self, backup: BackupId) -> None:
        """Replace the content of the folders with a backup."""
        self.load_known(self._store / str(backup) / "folders")

    def delete(self, backup: BackupId) -> None:
        """Delete a backup. It is renamed first, so that a partly deleted backup is never listed."""
        _remove((self._store / str(backup)).rename(self._store / f"unfinished-{backup}"))

    def load_known(self, path: Path) -> None:
        """Replace the content of each folder with the subfolder of `path` that has its name."""
        if lacking := [key for key in self._folders if not (path / key).is_dir()]:
            raise ConfigError(f"{path} needs a folder for each of the library's, and lacks: {', '.join(lacking)}.")
        for key, folder in self._folders.items():
            for entry in list(Path(folder).glob("*")):
                _remove(entry)
            _copy(path / key, Path(folder))

    def contents(self) -> JsonValue:
        """Return the number of files and bytes in each folder."""
        sizes = {key: [f.lstat().st_size for f in _files(Path(folder))] for key, folder in self._folders.items()}
        return {key: {"files": len(each), "bytes": sum(each)} for key, each in sizes.items()}

    def only_in(self, backup: BackupId) -> list[str]:
        """List the files of a backup that are missing or different in the live library."""
        copies = self._store / str(backup) / "folders"
        return sorted(
            file.relative_to(copies).as_posix()
            for key, folder in self._folders.items()
            for file in _files(copies / key)
            if not _same(file, Path(folder, file.relative_to(copies / key)))
        )


def _same(file: Path, other: Path) -> bool:
    if file.is_symlink() or other.is_symlink():
        return file.is_symlink() and other.is_symlink() and file.readlink() == other.readlink()
    return other.is_file() and filecmp.cmp(file, other, shallow=False)


def _files(folder: Path) -> Iterator[Path]:
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def _copy(folder: Path, into: Path) -> None:
    into.mkdir(parents=True, exist_ok=True)
    if folder.exists():  # A scenario may have removed it.
        shutil.copytree(folder, into, symlinks=True, dirs_exist_ok=True, copy_function=_copy_to_disk)
    for parent, _, _ in os.walk(into):
        sync(Path(parent))


def _copy_to_disk(file: str, to: str) -> None:
    sync(Path(shutil.copy2(file, to)))


def _remove(path: Path) -> None:
    """Remove a file or a folder, even if it is read-only."""
    if not path.is_symlink() and not os.access(path, os.W_OK):
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    if path.is_dir() and not path.is_symlink():
        for entry in list(path.iterdir()):
            _remove(entry)
        path.rmdir()
    else:
        path.unlink()
