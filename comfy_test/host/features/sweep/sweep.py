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
from comfy_test.host.features.sweep.early_stop import EarlyStop
from comfy_test.host.features.sweep.ledger import Ledger, Placed, Stopped
from comfy_test.host.features.sweep.repeat import Repeat, RepeatResolver
from comfy_test.host.features.sweep.resolver import Pins, SweepResolver
from comfy_test.host.features.sweep.status import results_in
from comfy_test.host.features.sweep.trials import Trials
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
from comfy_test.model.result import TestResult

_FETCHING = "fetching a pack"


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
        repeat: Repeat | None = None,
    ) -> None:
        self._launcher, self._request, self._ledger = launcher, request, ledger
        self._listeners, self._after_lane, self._repeat = listeners, after_lane, repeat
        self._pins, self._early_stop = Pins(ledger), EarlyStop()
        self._trials = Trials(launcher, request, ledger, self._early_stop, listeners)

    def run(self, packs: Mapping[str, str]) -> TestError | None:
        """Run the unfinished lanes of the packs, which are given by key. Return the reason if the sweep gives up.

        Packs that were already running come first, because their Kubernetes Jobs wait only for a limited time.
        """
        running = [key for key in packs if self._cut_short(key)]
        with scratch_folder() as scratch:
            opening = (partial(self._open, key, packs[key], scratch) for key in dict.fromkeys([*running, *packs]))
            work_through(opening, self._request.jobs)
        if error := self._early_stop.error:
            self._ledger.add(Stopped(reason=str(error)))
        return error

    def _open(self, key: str, spec: str, scratch: Path) -> list[Task]:
        """Fetch a pack and try out its images, and return a task for each lane that it still needs."""
        request, earlier = replace(self._request, pack=spec), self._ledger.placed.get(key)
        # The user may have edited a local folder since, so it is read again. So is a run that is being repeated.
        may_differ = self._repeat or Path(spec).expanduser().is_dir()
        is_done = earlier and all(map(_is_finished, self._ledger.lanes_of(key).values())) and not may_differ
        if is_done or (self._early_stop.error and not self._cut_short(key)):
            return []
        with ExitStack() as held:
            own = held.enter_context(tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True))
            turn = self._early_stop.begin(_FETCHING)
            try:
                resolver = self._resolver(key, request, Path(own))
                pack = resolver.pack()
                pack = replace(pack, name=as_utf8(pack.name))
                config = read_config(pack.root, pack.source.files, request.config)
                plans = resolver.selected(plan_run(resolver.request, pack, config, resolver.git))
                content_hash = locked(pack).content_hash
            except Exception as error:  # noqa: BLE001 - One pack's error must not stop the other packs.
                self._give_up(key, request, error, turn)
                return []
            self._early_stop.end(turn, None)
            lanes = tuple(plan.name for plan in plans)
            is_same = earlier and (earlier.content_hash, earlier.lanes) == (content_hash, lanes)
            folders = self._ledger.lanes_of(key) if is_same else {}
            plans = [plan for plan in plans if not (folders and _is_finished(folders[plan.name]))]
            resolvers = {plan.name: resolver.for_lane(plan.name) for plan in plans}
            for plan in plans:
                if not (folders and _was_cut_short(folders[plan.name])):
                    failure = self._trials.failure_for(plan, resolvers[plan.name], pack, config)
                    resolvers[plan.name].unavailable = failure
            if not plans or (self._early_stop.error and not is_same):
                return []
            if not is_same:
                self._abandon(key)
                branch = request.branch or pack.branch
                folder = claim_run_folder(self._ledger.runs_folder, pack.name, branch, datetime.now())
                self._place(key, folder, lanes, content_hash, resolver.exact_name(pack))
            folder = self._ledger.folder_of(self._ledger.placed[key])
            run = PackRun(self._launcher, resolver, pack, config, request.jobs, folder, self._listeners)
            return self._lanes([(replace(run, resolver=resolvers[plan.name]), plan) for plan in plans], held.pop_all())

    def _resolver(self, key: str, request: Request, scratch: Path) -> SweepResolver:
        repeat = self._repeat
        make = partial(RepeatResolver, repeat, key) if repeat else SweepResolver
        resolver = make(request, scratch, self._pins)
        resolver.sweep = (repeat.of if repeat and repeat.on else self._ledger).folder.name
        return resolver

    def _lanes(self, lanes: list[tuple[PackRun, Plan]], held: ExitStack) -> list[Task]:
        left, ending = {plan.name for _, plan in lanes}, threading.Lock()

        def lane(run: PackRun, plan: Plan) -> list[Task]:
            results = self._run_lane(run, plan)
            with ending:
                left.remove(plan.name)
                if not left:
                    held.close()
                    write_run_page(run.folder)
            if results:
                self._after_lane(LaneRun(run.folder / plan.name, results))
            return []

        return [partial(lane, run, plan) for run, plan in lanes]

    def _run_lane(self, run: PackRun, plan: Plan) -> TestResult | None:
        """Run a lane and return its results. After the sweep has given up, only a lane that had begun is run."""
        folder = run.folder / plan.name
        if self._early_stop.error and not _was_cut_short(folder):
            return None
        turn, earlier = self._early_stop.begin(plan.name), results_in(folder)
        try:
            results = run.lane(plan).results
        # This pack's config is wrong, for example about its ComfyUI version. Its results say so.
        except ConfigError:
            self._early_stop.ignore(turn)
            return results_in(folder)
        self._early_stop.end(turn, results, earlier)
        return results

    def _give_up(self, key: str, request: Request, error: Exception, turn: tuple[str, int]) -> None:
        earlier = next(map(results_in, self._ledger.lanes_of(key).values()), None)
        self._abandon(key)
        cause = (
            error if isinstance(error, TestError) else BrokenError(f"comfy-test could not read the pack: {error!r}.")
        )
        runs = never_started(replace(request, logs=self._ledger.runs_folder), cause, self._listeners)
        self._place(key, runs[0].folder.parent, tuple(run.folder.name for run in runs))
        if isinstance(cause, BrokenError):
            self._early_stop.end(turn, runs[0].results, earlier)
        else:
            self._early_stop.ignore(turn)
        for run in runs:
            self._after_lane(run)

    def _abandon(self, key: str) -> None:
        """Remove the lanes that still run for a pack that has changed since they started."""
        for folder in self._cut_short(key):
            self._launcher.clear(folder)

    def _place(
        self, key: str, folder: Path, lanes: tuple[str, ...], content_hash: str | None = None, exact: str | None = None
    ) -> None:
        within = folder.relative_to(self._ledger.runs_folder).as_posix()
        self._ledger.add(Placed(pack=key, folder=within, lanes=lanes, content_hash=content_hash, exact=exact))

    def _cut_short(self, key: str) -> list[Path]:
        return list(filter(_was_cut_short, self._ledger.lanes_of(key).values()))


def _is_finished(lane: Path) -> bool:
    """Return whether a lane has a final verdict. A broken lane has none, because it says nothing about the pack."""
    results = results_in(lane)
    return bool(results and results.verdict != "broken" and not results.interrupted)


def _was_cut_short(lane: Path) -> bool:
    """Return whether a lane was killed or interrupted, so that its Job may still run."""
    results = results_in(lane)
    return results.interrupted if results else lane.is_dir()
