"""The code that runs many packs, several lanes at a time. A pack is fetched only when it is next, and then removed."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError, TestError
from comfy_test.host.features.sweep.ledger import Ledger, Placed
from comfy_test.host.features.sweep.resolver import Pins, SweepResolver
from comfy_test.host.features.sweep.status import results_in
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.journal import Listener, as_utf8
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.reports import write_run_page
from comfy_test.host.pack.config import PackConfig, levels_in, read_config
from comfy_test.host.pack.kept import locked
from comfy_test.host.pack_run import PackRun, never_started
from comfy_test.host.parallel import Task, work_through
from comfy_test.host.plan.plan import Plan, plan_run
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.model.levels import level_named


def check_flags(request: Request) -> None:
    """Raise ConfigError for flags that would be wrong for every pack, so that the error is shown only once."""
    list(variants_of(request, PackConfig()))
    levels_in(request.levels, hook=False)
    if request.last_level:
        level_named(request.last_level)
    if request.config:
        read_config(request.config.parent, file=request.config)
    if request.update_goldens or request.save_workflows:
        raise ConfigError("--update-goldens and --save-workflows work on one pack at a time.")


class Sweep:
    """A run of many packs that records its progress in a ledger."""

    def __init__(
        self,
        launcher: Launcher,
        request: Request,
        ledger: Ledger,
        listeners: Sequence[Listener] = (),
        after_lane: Callable[[LaneRun], object] = lambda _: None,
    ) -> None:
        self._launcher, self._request, self._ledger = launcher, request, ledger
        self._listeners, self._after_lane = listeners, after_lane
        self._pins = Pins(ledger)

    def run(self, packs: Mapping[str, str]) -> None:
        """Run the unfinished lanes of the packs, which are given by key.

        Packs that were already running come first, because their Kubernetes Jobs wait only for a limited time.
        """
        running = [key for key in packs if any(map(_was_cut_short, self._lane_folders(key)))]
        with scratch_folder() as scratch:
            opening = (partial(self._open, key, packs[key], scratch) for key in dict.fromkeys([*running, *packs]))
            work_through(opening, self._request.jobs)

    def _open(self, key: str, spec: str, scratch: Path) -> list[Task]:
        request, earlier = replace(self._request, pack=spec), self._ledger.placed.get(key)
        # The user may have edited a local folder since, so it is read again.
        if earlier and all(map(_is_finished, self._lane_folders(key))) and not Path(spec).expanduser().is_dir():
            return []
        with ExitStack() as held:
            own = held.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
            resolver = SweepResolver(request, Path(own), self._pins)
            try:
                pack = resolver.pack()
                pack = replace(pack, name=as_utf8(pack.name))
                config = read_config(pack.root, pack.source.files, request.config)
                plans = plan_run(request, pack, config, resolver.git)
                content_hash = locked(pack).content_hash
            except Exception as error:  # noqa: BLE001 - One pack's error must not stop the other packs.
                self._give_up(key, request, error)
                return []
            lanes = tuple(plan.name for plan in plans)
            if earlier and (earlier.content_hash, earlier.lanes) == (content_hash, lanes):
                folder = self._ledger.folder_of(earlier)
            else:
                self._abandon(key)
                folder = claim_run_folder(request.logs, pack.name, request.branch or pack.branch, datetime.now())
                self._place(key, folder, lanes, content_hash)
            run = PackRun(self._launcher, resolver, pack, config, request.jobs, folder, self._listeners)
            to_do = [plan for plan in plans if not _is_finished(folder / plan.name)]
            return self._lanes(run, to_do, held.pop_all()) if to_do else []

    def _lanes(self, run: PackRun, plans: list[Plan], held: ExitStack) -> list[Task]:
        left, ending = {plan.name for plan in plans}, threading.Lock()

        def lane(plan: Plan) -> list[Task]:
            try:
                done: LaneRun | None = run.lane(plan)
            # This pack's config is wrong, for example about its ComfyUI version. Its results say so.
            except ConfigError:
                done = None
            with ending:
                left.remove(plan.name)
                if not left:
                    held.close()
                    write_run_page(run.folder)
            if results := done.results if done else results_in(run.folder / plan.name):
                self._after_lane(LaneRun(run.folder / plan.name, results))
            return []

        return [partial(lane, plan) for plan in plans]

    def _give_up(self, key: str, request: Request, error: Exception) -> None:
        self._abandon(key)
        cause = (
            error if isinstance(error, TestError) else BrokenError(f"comfy-test could not read the pack: {error!r}.")
        )
        runs = never_started(request, cause, self._listeners)
        self._place(key, runs[0].folder.parent, tuple(run.folder.name for run in runs), None)
        for run in runs:
            self._after_lane(run)

    def _abandon(self, key: str) -> None:
        """Remove the lanes that still run for a pack that has changed since they started."""
        for folder in filter(_was_cut_short, self._lane_folders(key)):
            self._launcher.clear(folder)

    def _place(self, key: str, folder: Path, lanes: tuple[str, ...], content_hash: str | None) -> None:
        within = folder.relative_to(self._request.logs).as_posix()
        self._ledger.add(Placed(pack=key, folder=within, lanes=lanes, content_hash=content_hash))

    def _lane_folders(self, key: str) -> list[Path]:
        placed = self._ledger.placed.get(key)
        return [self._ledger.folder_of(placed) / lane for lane in placed.lanes] if placed else []


def _is_finished(lane: Path) -> bool:
    """Return whether a lane has a final verdict. A broken lane has none, because it says nothing about the pack."""
    results = results_in(lane)
    return bool(results and results.verdict != "broken" and not results.interrupted)


def _was_cut_short(lane: Path) -> bool:
    return lane.is_dir() and results_in(lane) is None
