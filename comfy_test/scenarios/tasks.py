"""Runs one of a pack's tasks, whether or not a run is in progress."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import Timeout

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.settings.env import value_of
from comfy_test.scenarios.model.ledger import ledgers_in
from comfy_test.scenarios.model.pack import Pack
from comfy_test.scenarios.model.protocol import Reply, RunState
from comfy_test.scenarios.model.run import LANE, TaskResult
from comfy_test.scenarios.plan import match_name, settings_from
from comfy_test.scenarios.store.pack_folder import copy_pack, find_pack, read_pack
from comfy_test.scenarios.store.runs import RunFolder, runs_in
from comfy_test.scenarios.store.sites import SiteFolder, site_named, sites_folder
from comfy_test.scenarios.supervisor.workers import Worker, WorkerLocation

_LIBRARY_CHANGING_TASKS = ("put-back", "load-known", "put-settings-back", "clean-up")


def run_task(
    folder: Path, name: str, logs: Path, site: str | None = None, browser: str | None = None, delete: Sequence[str] = ()
) -> TaskResult:
    """Run a task on a site, and return its result. Raise ConfigError if the task can't be run now.

    If the site is `lane`, the task acts on the lane of the pack's latest live run. `delete` names backups that clean-up
    must delete although it would keep them.
    """
    source = find_pack(folder)
    pack = read_pack(source)
    name = match_name("task", name, pack.every_task)
    if delete and name != "clean-up":
        raise ConfigError("--delete goes only with the task clean-up.")
    address = site_named(site or value_of("SITE") or pack.site)
    chosen = match_name("browser", browser or value_of("BROWSER") or pack.browser, ("chromium", "firefox"))
    notes: list[str] = []

    def on_reply(reply: Reply | None) -> None:
        notes.extend([reply.value] if reply else [])

    with ExitStack() as stack:
        if address == LANE:
            from comfy_test.scenarios.lane import sidecar

            run = _live_lane_run(source, logs, pack)
            here, runs, chosen = sidecar.site_folder_of(run), [run], run.run().browser
            place: WorkerLocation = sidecar.Sidecar(run.progress().container or "")
            where = {"address": sidecar.ADDRESS, "ledger_folder": sidecar.LEDGER_FOLDER, "in_lane": True}
        else:
            here, place = SiteFolder.of(address), WorkerLocation()
            runs, where = here.runs(), {"address": address, "ledger_folder": str(here.path)}
        if name == "clean-up":
            _refuse_midway(runs)
        if name in _LIBRARY_CHANGING_TASKS:
            try:
                stack.enter_context(here.library_lock.acquire(timeout=2))
            except Timeout:
                raise ConfigError("A run, or another task, is using this site. Pause the run first.") from None
        copy = source
        if pack.extends:  # The modules of both packs are together only in a copy.
            copy = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)), "pack").resolve()
            copy_pack(source, copy)
        worker = stack.enter_context(closing(Worker(place, subprocess.DEVNULL)))
        worker.load(pack, copy, source, collect=False)
        run_state = RunState.model_validate({"browser": chosen, "settings": settings_from(pack, {}), **where})
        try:
            result = TaskResult.model_validate(worker.call("task", run_state, on_reply, name=name, named=delete))
        except BrokenError as error:
            result = TaskResult(ok=False, text=str(error))
    elsewhere = _not_put_back_elsewhere(source, pack, here.path) if name in ("put-back", "report") else []
    return result.model_copy(update={"text": "\n".join([*notes, result.text, *elsewhere])})


def _live_lane_run(source: Path, logs: Path, pack: Pack) -> RunFolder:
    for run in runs_in(logs):
        if (now := run.progress()).live and now.container and run.run().catalogue.folder == str(source):
            return run
    advice = ["No run of this pack has a running lane. Start one, or name your own site with --site."]
    raise ConfigError(" ".join([*advice, *_not_put_back_elsewhere(source, pack, None)]))


def _refuse_midway(runs: list[RunFolder]) -> None:
    for run in runs:
        progress = run.progress()
        if progress.live or (progress.state != "finished" and progress.done):
            raise ConfigError(
                f"The run {run.id} is unfinished ({progress.state}), and needs its backups. "
                f"Let it finish, or abandon it with: comfy-test scenario delete {run.id}"
            )


def _not_put_back_elsewhere(source: Path, pack: Pack, but: Path | None) -> list[str]:
    """Return a message for each other site at which this pack has not put the library back.

    The same ComfyUI may have had another port, or the run may have had another --site.
    """
    own = [each for each in ledgers_in(sites_folder(), but) if each.is_of(pack.title, str(source))]
    return [f"This pack has not put your library back at --site {each.address}" for each in own if not each.at_rest]
