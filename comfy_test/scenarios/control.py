"""The operations on scenario packs and runs that the command line and the web app share.

None of the pack's code runs in this process.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import datetime, timezone
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.settings.env import value_of
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.lane import lane_named
from comfy_test.scenarios.model.pack import Catalogue, Value
from comfy_test.scenarios.model.run import LANE, Progress, Run, Selection
from comfy_test.scenarios.plan import chosen_to_redo, match_name, settings_from, to_redo
from comfy_test.scenarios.store.pack_folder import copy_pack, extension_of, find_pack, read_pack, version_of
from comfy_test.scenarios.store.runs import RunFolder, new_run_folder
from comfy_test.scenarios.store.sites import site_named
from comfy_test.scenarios.supervisor.pack_versions import plan_of
from comfy_test.scenarios.supervisor.workers import DETACHED, Worker, WorkerLocation
from comfy_test.scenarios.tasks import run_task

__all__ = ["create", "load", "pause", "redo", "resume", "run_task", "start", "stop"]

_START_SECONDS = 120

Loader = Callable[[str], AbstractContextManager[WorkerLocation]]
"""Takes the site that a pack will run on, and gives the location in which the pack is loaded."""


def on_this_machine(_: str) -> AbstractContextManager[WorkerLocation]:
    """Return this machine as the location in which a pack is loaded, for any site."""
    return nullcontext(WorkerLocation())


def load(folder: Path, site: str | None = None, loader: Loader = on_this_machine) -> Catalogue:
    """Load a copy of a pack in a worker, and return its catalogue of tests."""
    source = find_pack(folder)
    pack = read_pack(source)  # It is read before it is copied, so that an error names the user's own file.
    place = loader(site_named(site or value_of("SITE") or pack.site))
    with tempfile.TemporaryDirectory(prefix="comfy-test-", ignore_cleanup_errors=True) as scratch:
        return _load_a_copy(source, Path(scratch, "pack").resolve(), place)


def create(
    folder: Path,
    logs: Path,
    settings: Mapping[str, Value] | None = None,
    selection: Selection | None = None,
    site: str | None = None,
    browser: str | None = None,
    lane: str = "linux-cpu",
    loader: Loader = on_this_machine,
    headed: bool = False,
) -> RunFolder:
    """Create the folder of a new run without starting it. Wrong usage raises ConfigError, and leaves no folder."""
    source = find_pack(folder)
    pack, version = read_pack(source), version_of(source)
    values = settings_from(pack, settings or {})
    chosen = {
        "site": site_named(site or value_of("SITE") or pack.site),
        "browser": match_name("browser", browser or value_of("BROWSER") or pack.browser, ("chromium", "firefox")),
    }
    if chosen["site"] == LANE:
        if headed:
            raise ConfigError(
                "A lane has no display. Use --headed with --site, such as that of `comfy-test docker up`."
            )
        extension_of(source)
        if not (named := lane_named(lane, lanes())).runs_on_linux:
            raise ConfigError(
                f"The lane {named.id} doesn't run on a Linux engine. Choose one that does, or use --site."
            )
        lane = named.id
    made = new_run_folder(logs, pack.title)
    try:
        made.save_progress(Progress())  # progress.json keeps this folder out of the copy, if it is inside the pack.
        catalogue = _load_a_copy(source, made.path / "pack" / version, loader(chosen["site"]))
        run = Run.model_validate(
            {
                "id": made.id,
                "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
                "settings": values,
                "label": str(values.get(pack.label, "")),
                "selection": selection or Selection(),
                "catalogue": catalogue,
                "copy_name": version,
                "lane": lane,
                "headed": headed,
                **chosen,
            }
        )
        made.save_progress(Progress(planned=len(plan_of(run))))
        made.save_run(run)
    except BaseException:
        shutil.rmtree(made.path, ignore_errors=True)
        raise
    return made


def start(run: RunFolder) -> None:
    """Start a run in a process that outlives this one, and wait until that process has taken over the run."""
    _detach(run, "resume")


def pause(run: RunFolder) -> None:
    """Ask a run to pause when its current attempt has ended."""
    _require_going(run)
    if run.wish() != "stop":
        run.ask("pause")


def stop(run: RunFolder) -> None:
    """Ask a run to stop. Its current attempt is discarded, and the user's saved data is restored."""
    _require_going(run)
    run.ask("stop")


def unpause(run: RunFolder) -> bool:
    """Let a run that is paused, or about to pause, continue. Return whether it was such a run."""
    if paused := run.wish() == "pause" and run.progress().live:
        run.ask(None)
    return paused


def resume(run: RunFolder) -> None:
    """Continue a paused run, or start a new supervisor for a run that has ended."""
    if not unpause(run):
        check_resumable(run)
        _detach(run, "resume")


def redo(run: RunFolder, keys: Sequence[str] = ()) -> None:
    """Start a supervisor that runs the named attempts of a run again, or else its broken ones."""
    attempts_to_redo(run, keys)
    _detach(run, "redo", *(f"--attempt={key}" for key in keys))


def check_resumable(run: RunFolder) -> None:
    """Raise ConfigError if the run is still in progress."""
    if run.progress().live:
        raise ConfigError(f"The run {run.id} is already in progress. Stop it first, or wait for its end.")


def attempts_to_redo(run: RunFolder, keys: Sequence[str]) -> set[str]:
    """Return the attempts that a redo runs: those named, or else the broken ones. Raise ConfigError if it can't."""
    check_resumable(run)
    attempts = run.corrections().attempts(run.attempts())
    if not (chosen := chosen_to_redo(keys, attempts) if keys else to_redo(attempts.values())):
        raise ConfigError(f"The run {run.id} has no broken attempt to redo. To redo another, name it with --attempt.")
    return chosen


def _load_a_copy(source: Path, copy: Path, place: AbstractContextManager[WorkerLocation]) -> Catalogue:
    """Copy a pack and load the copy, so that the listed tests are exactly those that a run has."""
    copy_pack(source, copy)
    with place as there, closing(Worker(there, subprocess.DEVNULL)) as worker:
        return worker.load(read_pack(copy), copy, source)


def _require_going(run: RunFolder) -> None:
    if not (progress := run.progress()).live:
        raise ConfigError(f"The run {run.id} is not in progress: it is {progress.state}.")


def _detach(run: RunFolder, *command: str) -> None:
    before, logs = run.progress().sitting, run.path.parent.parent
    line = [sys.executable, "-P", "-m", "comfy_test", "scenario", *command, str(run.path), "--logs", str(logs)]
    with run.log.open("ab") as log:
        process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **DETACHED)
    threading.Thread(target=process.wait, daemon=True).start()
    deadline = time.monotonic() + _START_SECONDS
    while process.returncode is None and time.monotonic() < deadline and run.progress().sitting == before:
        time.sleep(0.05)
    if run.progress().sitting == before:
        last = run.log.read_text("utf-8", "replace").strip().splitlines()[-1:]
        raise BrokenError(" ".join([f"The run {run.id} did not start.", *last]))
