"""The packs that the user has added, which are the only ones that the app loads."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from pydantic import Field

from comfy_test.errors import ConfigError
from comfy_test.model.base import Data
from comfy_test.model.stored import read_stored
from comfy_test.scenarios import control
from comfy_test.scenarios.model.pack import Catalogue
from comfy_test.scenarios.store.disk import write_whole
from comfy_test.scenarios.store.pack_folder import find_pack, version_of


class PackList(Data):
    """The stored list of the added packs' folders."""

    schema_version: int = Field(default=1, alias="schema")
    folders: tuple[str, ...] = ()


def pack_id(folder: str) -> str:
    """Return the short id that stands for a pack's folder in the app's URLs."""
    return hashlib.sha256(folder.encode(errors="replace")).hexdigest()[:10]


class AddedPacks:
    """Reads and edits the list of added packs, and caches the packs that it has loaded."""

    def __init__(self, file: Path, logs: Path) -> None:
        self._file, self._logs = file, logs
        self._loaded: dict[str, tuple[str, Catalogue]] = {}

    def folders(self) -> dict[str, str]:
        """Return the folders of the added packs, by id."""
        stored = read_stored(PackList, self._file.read_bytes(), str(self._file)) if self._file.exists() else PackList()
        return {pack_id(folder): folder for folder in stored.folders}

    def add(self, typed: str) -> str:
        """Check and load the pack at a typed path, add it to the list, and return its id.

        Quotes around the path are removed, because a file manager copies a path with them.
        """
        if not (text := typed.strip().strip("\"'")):
            raise ConfigError("Type the folder of a scenario pack.")
        try:
            folder = find_pack(Path(text))
        except (OSError, ValueError, RuntimeError) as error:
            raise ConfigError(f"That folder can't be opened: {error}.") from None
        if self._is_output(folder):
            raise ConfigError(
                f"{folder} is a run's output, which the code under test wrote. Add the pack's own folder."
            )
        self.load(str(folder))
        with self._editing() as folders:
            folders[pack_id(str(folder))] = str(folder)
        return pack_id(str(folder))

    def remove(self, id: str) -> None:
        """Remove a pack from the list. Its folder and its runs are kept."""
        with self._editing() as folders:
            folders.pop(id, None)

    def load(self, folder: str) -> Catalogue:
        """Return a pack's catalogue. This runs the pack's code, unless the pack is unchanged since the last load."""
        version = version_of(Path(folder))
        known = self._loaded.get(folder)
        if known is None or known[0] != version:
            known = self._loaded[folder] = (version, control.load(Path(folder)))
        return known[1]

    def _is_output(self, folder: Path) -> bool:
        inside = (each for each in (folder, *folder.parents) if each.is_relative_to(self._logs))
        return any((each / name).exists() for each in inside for name in ("run.json", "events.jsonl"))

    @contextmanager
    def _editing(self) -> Iterator[dict[str, str]]:
        with FileLock(self._file.with_suffix(".lock")):
            folders = self.folders()
            yield folders
            write_whole(self._file, PackList(folders=tuple(folders.values())).model_dump_json(indent=1).encode())
