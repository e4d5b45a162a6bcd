"""The state that the app keeps between requests. Everything important is also on disk, so it can stop at any time."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass
from pathlib import Path

from flask import abort, current_app

from comfy_test.errors import TestError
from comfy_test.scenarios.app.added_packs import AddedPacks
from comfy_test.scenarios.app.results import ScoredRun
from comfy_test.scenarios.model.run import TaskResult
from comfy_test.scenarios.store.runs import RunFolder, runs_in

_RUN_ID = re.compile(r"[^./\\:\0][^/\\:\0]{0,199}")


@dataclass(frozen=True)
class DoneTask:
    """The last task that the app ran for a pack, with its result."""

    name: str
    site: str
    at: str
    result: TaskResult


class Workspace:
    """The logs folder, the added packs, and a cache of the runs that were opened."""

    def __init__(self, logs: Path, pack_list: Path) -> None:
        self.logs = logs
        self.packs = AddedPacks(pack_list, logs)
        self.ticket = secrets.token_urlsafe(16)
        self.last_tasks: dict[str, DoneTask] = {}
        self._runs: dict[str, ScoredRun] = {}

    def run(self, id: str) -> ScoredRun:
        """Return the run that has this id, or abort with a 404."""
        path = self.logs / "scenarios" / id
        if not _RUN_ID.fullmatch(id) or not (path / "run.json").is_file():
            abort(404, f"There is no such run in {self.logs}.")
        return self._opened(RunFolder(path))

    def runs(self) -> tuple[list[ScoredRun], list[str]]:
        """Return the readable runs, newest first, and a message for each run that can't be read."""
        runs, problems = [], []
        for run in map(self._opened, runs_in(self.logs)):
            try:
                run.results()
                runs.append(run)
            except (TestError, OSError) as error:
                problems.append(f"The run {run.id} is left out. {error}")
        return runs, problems

    def pack_folder(self, id: str) -> str:
        """Return the folder of an added pack, or abort with a 404."""
        return self.packs.folders().get(id) or abort(404, "That pack is not in the list. Add its folder under Packs.")

    def _opened(self, folder: RunFolder) -> ScoredRun:
        return self._runs.get(folder.id) or self._runs.setdefault(folder.id, ScoredRun(folder))


def workspace() -> Workspace:
    """Return the workspace of the current Flask app."""
    found: Workspace = current_app.extensions["workspace"]
    return found
