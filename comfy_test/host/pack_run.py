"""The run of one pack, which takes each lane from its first event to its results."""

from __future__ import annotations

import shutil
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from importlib.metadata import version
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError, TestError
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import LaneRun, results_so_far, run_and_record
from comfy_test.host.output.reports import write_run_page
from comfy_test.host.pack.checkout import Checkout, name_in
from comfy_test.host.pack.config import CONFIG_NAME, PackConfig, levels_in
from comfy_test.host.pack.kept import keep, keep_wheels, locked, wheels_in
from comfy_test.host.pack.remote import remote_of
from comfy_test.host.pack.routes import as_sent
from comfy_test.host.pack.trust import repository_key
from comfy_test.host.pack.workflow_peers import makers_in
from comfy_test.host.plan.environment import secrets_of
from comfy_test.host.plan.native import install_mode
from comfy_test.host.plan.plan import Plan
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.host.settings.env import workspaces_folder
from comfy_test.model.event import RunPlanned, RunStarted
from comfy_test.model.finding import finding

FIRST_ATTEMPT = "first-attempt.log"
_MOST_ATTEMPTS = 30
"""The number of further attempts after which even a preempted lane is given up."""


@dataclass(frozen=True)
class PackRun:
    """The state that all lanes of one pack's run share."""

    launcher: Launcher
    resolver: Resolver
    pack: Checkout
    config: PackConfig
    jobs: int
    folder: Path
    listeners: Sequence[Listener]
    _cloning: threading.Lock = field(default_factory=threading.Lock)

    def lane(self, plan: Plan) -> LaneRun:
        """Run one lane, and again if it breaks and its launcher asks. An earlier attempt that still runs is resumed."""
        folder = self.folder / plan.name
        logs: list[bytes] = []
        if running := self.launcher.resume(folder) if folder.exists() else None:
            run, broken = self._attempt(plan, running.start, running.finish)
        else:
            run, broken = self._new_attempt(plan)
        retried = 0
        while broken and len(logs) < _MOST_ATTEMPTS and (broken.preempted or retried < broken.retries):
            retried += 0 if broken.preempted else 1
            logs.append((folder / "session.log").read_bytes())
            why = "was preempted, which costs no retry" if broken.preempted else "was broken"
            run, broken = self._new_attempt(
                plan, f"This is attempt {len(logs) + 1}. The last {why}: {run.results.reason}"
            )
            (folder / FIRST_ATTEMPT).write_bytes(b"".join(logs))
        packages = run.results.provenance.packages
        keep_wheels(self.resolver.request.local_wheels, packages, folder, every="neighbours" in plan.job.levels)
        return run

    def _new_attempt(self, plan: Plan, note: str | None = None) -> tuple[LaneRun, LaneAttempt | None]:
        def steps(attempt: LaneAttempt) -> None:
            self._keep_inputs(attempt)
            if note:
                attempt.journal.note("retried", note, f"{FIRST_ATTEMPT} has its log.")
            self._fetch_peers(attempt)
            self.launcher.run(attempt)

        if (self.folder / plan.name).exists():
            shutil.rmtree(self.folder / plan.name)
        start = _start(self.resolver.request, self.pack.name, plan.name, plan.lane.platform).model_copy(
            update={
                "install_as": plan.job.install_as,
                "install_mode": install_mode(self.resolver.request, plan.lane),
                "commit_hash": self.pack.commit,
                "commit_time": self.pack.commit_time,
                "dirty": self.pack.dirty,
                "strict": plan.job.config.strict,
                "levels": plan.job.levels,
                "dropped_levels": plan.dropped_levels,
                "next_steps": plan.next_steps,
                "workflows": tuple(workflow.name for workflow in plan.job.workflows),
                "replay": ("comfy-test", "rerun", "."),
            }
        )
        return self._attempt(plan, start, steps)

    def _attempt(
        self, plan: Plan, start: RunStarted, steps: Callable[[LaneAttempt], None]
    ) -> tuple[LaneRun, LaneAttempt | None]:
        """Run the lane once. Return its result, with the attempt if it broke and was not interrupted."""
        folder = self.folder / plan.name
        attempt: LaneAttempt | None = None

        def steps_with_resolver(journal: Journal) -> None:
            nonlocal attempt
            workspace = self._kept / plan.name / "ComfyUI"
            attempt = LaneAttempt(start.run_id, plan, self.resolver, self.pack, journal, folder, workspace, self.jobs)
            self.resolver.begin(journal)
            try:
                steps(attempt)
                for found in plan.requirements.findings(results_so_far(folder)) if plan.requirements else ():
                    attempt.report(found)
            finally:
                self.resolver.conclude(journal, folder)

        secrets = (*secrets_of(self.resolver.request, self.config), *plan.job.secret_values)
        run = run_and_record(folder, start, steps_with_resolver, secrets, self.listeners)
        return run, attempt if run.results.reason and not run.results.interrupted else None

    @property
    def _kept(self) -> Path:
        return workspaces_folder() / self.folder.parent.name

    def _keep_inputs(self, attempt: LaneAttempt) -> None:
        request, journal = self.resolver.request, attempt.journal
        attempt.pack = keep(as_sent(self.pack, attempt.plan.job.install_as), attempt.folder)
        wheels = tuple(wheels_in(request.local_wheels).values())
        journal.emit(RunPlanned(pack=locked(attempt.pack), settings=attempt.plan.settings, local_wheels=wheels))
        if self.config.file:
            (attempt.folder / CONFIG_NAME).write_bytes(journal.masked(self.config.file.read_text("utf-8-sig")).encode())
        for found in attempt.plan.findings:
            attempt.report(found)
        copy = self._kept / self.pack.name
        with self._cloning:
            if self.resolver.pack_is_untrusted and (request.keep_clone or request.persist) and not copy.exists():
                shutil.copytree(self.pack.root, copy, symlinks=True, ignore=shutil.ignore_patterns(".git"))
                journal.step(f"The clone is kept in {copy}")

    def _fetch_peers(self, attempt: LaneAttempt) -> None:
        named = self.config.peers.items() if "install" in attempt.plan.job.levels else ()
        if install_mode(self.resolver.request, attempt.plan.lane) == "attach":
            return
        with self._cloning:
            for name, peer in named:
                if name != self.pack.name:
                    attempt.peers.append(keep(self.resolver.peer(name, peer, attempt.journal), attempt.folder))
            attempt.neighbours += (
                keep(self.resolver.neighbour(n, attempt.journal), attempt.folder) for n in attempt.plan.neighbours
            )
            if earlier := attempt.plan.job.earlier:
                self._fetch_earlier(attempt, earlier.ref)
            if attempt.plan.job.with_peers and "install" in attempt.plan.job.levels:
                self._fetch_workflow_peers(attempt)

    def _fetch_earlier(self, attempt: LaneAttempt, ref: str) -> None:
        """Fetch the earlier release for the level `upgrade`.

        If that fails, the level is skipped. If --since named the release, the error is raised instead.
        """
        try:
            attempt.earlier = keep(self.resolver.earlier_release(ref, self.pack, attempt.journal), attempt.folder)
        except (BrokenError, ConfigError) as error:
            if self.resolver.request.since:
                raise
            attempt.earlier_problem = str(error)

    def _fetch_workflow_peers(self, attempt: LaneAttempt) -> None:
        """Add the packs that the workflows name to the peers. A pack that can't be fetched gets a note."""

        def missing(name: str, why: str) -> None:
            message = f"The pack {name}, which a workflow names, is not installed. {why}"
            attempt.report(finding("note", "peer-not-found", message, "Name its repository under [node_packs]."))

        def names_of(pack: Checkout) -> set[str]:
            """Return what identifies a pack: its folder's name, its Registry id and its repository."""
            names = (pack.name, pack.source.project_name, pack.origin and repository_key(pack.origin))
            return {name.casefold() for name in names if name}

        taken = {name for pack in (self.pack, *attempt.peers, *attempt.neighbours) for name in names_of(pack)}
        makers = makers_in(attempt.plan.job.workflows, self.pack, taken)
        for name, named in self.resolver.workflow_peers(makers, missing):
            if not taken.isdisjoint((name.casefold(), repository_key(named.repo))):
                continue
            try:
                peer = self.resolver.peer(name, named, attempt.journal)
            except (BrokenError, ConfigError) as error:
                missing(name, str(error))
                continue
            if "__init__.py" not in peer.source.files:
                missing(name, f"{named.repo} is not a node pack, as it has no __init__.py.")
            elif taken.isdisjoint(names_of(peer)):
                attempt.peers.append(keep(peer, attempt.folder))
                attempt.workflow_peers.append(name)
                taken |= names_of(peer)


def never_started(request: Request, error: TestError, listeners: Sequence[Listener]) -> list[LaneRun]:
    """Write and return a broken result for each lane of a pack that could not be fetched."""

    def fail(_: Journal) -> None:
        raise BrokenError(str(error))

    try:
        name = remote.name if (remote := remote_of(request.pack)) else name_in(str(Path(request.pack).resolve()))
    except ConfigError:
        name = "pack"
    folder = claim_run_folder(request.logs, name, request.branch, datetime.now())
    secrets = secrets_of(request, PackConfig())
    runs = [
        run_and_record(folder / lane.id, _start(request, name, lane.id, lane.platform), fail, secrets, listeners)
        for lane in lanes_of(request)
    ]
    write_run_page(folder)
    return runs


def _start(request: Request, pack: str, lane: str, platform: str) -> RunStarted:
    return RunStarted(
        run_id=uuid.uuid4().hex[:12],
        timestamp=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        tool_version=version("comfy-test"),
        pack=pack,
        lane=lane,
        platform=platform,
        run_url=request.run_url,
        levels=levels_in(request.levels, hook=False),
    )
