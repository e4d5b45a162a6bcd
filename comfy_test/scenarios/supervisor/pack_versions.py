"""Tracks the version of a pack that a run uses. An edited version replaces it only after it has loaded."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import IO

from comfy_test.errors import ConfigError
from comfy_test.scenarios.model.pack import Catalogue
from comfy_test.scenarios.model.run import Run
from comfy_test.scenarios.plan import Slot, selected, slots_of
from comfy_test.scenarios.store.pack_folder import copy_pack, read_pack, version_of
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.supervisor.workers import Worker, WorkerLocation


def plan_of(run: Run) -> list[Slot]:
    """Return all the attempts that a run should make."""
    label = str(run.settings.get(run.catalogue.pack.label, ""))
    return slots_of(selected(run.catalogue, run.selection, run.settings), label)


class Versions:
    """The run's current copy of its pack, and the worker that has loaded that copy."""

    def __init__(
        self, folder: RunFolder, place: WorkerLocation, log: IO[bytes], on_error: Callable[[str | None], None]
    ) -> None:
        self.run = folder.run()
        self._folder, self._place, self._log, self._on_error = folder, place, log, on_error
        self._source, self._seen = Path(self.run.catalogue.folder), self.run.copy_name
        self._worker: Worker | None = None

    @property
    def worker(self) -> Worker:
        """The worker for the current version. A new one is started if the last one has ended."""
        if not (self._worker and self._worker.alive):
            self._worker = self.another(collect=True)
        return self._worker

    def another(self, collect: bool) -> Worker:
        """Start a new worker that has loaded the current version. The caller must close it."""
        return self._loaded(self.run.copy_name, collect)[0]

    def refresh(self) -> bool:
        """Switch to the pack's latest version if it was edited and loads. Return whether an edit took effect."""
        try:
            if (name := version_of(self._source)) == self._seen:
                return False
            self._seen = name
            self._switch_to(name)
        except ConfigError as error:
            self._on_error(str(error))
            return False
        self._on_error(None)
        return True

    def change(self, **fields: object) -> None:
        """Change fields of the run, and save run.json."""
        self.run = Run.model_validate(dict(self.run) | fields)
        self._folder.save_run(self.run)

    def close(self) -> None:
        """End the current worker."""
        if self._worker:
            self._worker.close()

    def _switch_to(self, name: str) -> None:
        if name == self.run.copy_name:
            return
        copies, pack = self._folder.path / "pack", read_pack(self._source)
        if pack.library != self.run.catalogue.pack.library:
            raise ConfigError("[library] can't change within a run. Undo that edit, or start a new run.")
        copy_pack(self._source, copies / name)
        worker, catalogue = self._loaded(name, collect=True)
        settings = {key: setting.default for key, setting in catalogue.pack.every_setting.items()} | self.run.settings
        try:
            selected(catalogue, self.run.selection, settings)
        except ConfigError:
            worker.close()
            raise
        self.close()
        self._worker = worker
        self.change(catalogue=catalogue, copy_name=name, settings=settings)
        for earlier in copies.iterdir():
            if earlier.name != name:
                shutil.rmtree(earlier, ignore_errors=True)

    def _loaded(self, name: str, collect: bool) -> tuple[Worker, Catalogue]:
        copy, worker = self._folder.path / "pack" / name, Worker(self._place, self._log)
        try:
            return worker, worker.load(read_pack(copy), copy, self._source, collect)
        except BaseException:
            worker.close()
            raise
