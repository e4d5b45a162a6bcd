"""The main steps of a run: open the pack, plan its lanes, run them, and write the run's page."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from comfy_test.errors import (
    EXIT_BROKEN,
    EXIT_FAILED,
    EXIT_INTERRUPTED,
    EXIT_PASSED,
    BrokenError,
    ConfigError,
)
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.journal import Listener, as_utf8
from comfy_test.host.io.signals import interruptible
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.launchers.docker.launcher import DockerLauncher
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.reports import write_run_page
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack_run import PackRun, never_started
from comfy_test.host.parallel import run_all
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request


def run_on_docker(
    request: Request, listeners: Iterable[Listener] = (), resolver_of: Callable[[Request, Path], Resolver] = Resolver
) -> list[LaneRun]:
    """Run a request's lanes on a Docker engine, and return their results."""
    return run_on(DockerLauncher, request, listeners, resolver_of)


def run_on(
    launcher_of: Callable[[Request], Launcher],
    request: Request,
    listeners: Iterable[Listener] = (),
    resolver_of: Callable[[Request, Path], Resolver] = Resolver,
) -> list[LaneRun]:
    """Run a request's lanes with a launcher. Wrong usage raises ConfigError; every other problem gives results."""
    with interruptible(), ExitStack() as held:
        scratch = held.enter_context(scratch_folder())
        resolver = resolver_of(request, scratch)
        request = resolver.request
        lanes_of(request)
        launcher = held.enter_context(closing(launcher_of(request)))
        try:
            pack = resolver.pack()
        except BrokenError as error:
            return never_started(request, error, list(listeners))
        pack = replace(pack, name=as_utf8(pack.name))
        config = read_config(pack.root, pack.source.files, request.config)
        plans = plan_run(request, pack, config, resolver.git, resolver.keep_alive is not None)
        if resolver.keep_alive and len(plans) > 1:
            raise ConfigError(f"The flags select {len(plans)} lanes. Name one lane, and one of each version and route.")
        folder = claim_run_folder(request.logs, pack.name, request.branch or pack.branch, datetime.now())
        jobs = min(request.jobs, len(plans))
        run = PackRun(launcher, resolver, pack, config, jobs, folder, list(listeners))
        done = run_all([partial(run.lane, plan) for plan in plans], jobs)
        write_run_page(folder)
        return done


def exit_code(runs: Iterable[LaneRun]) -> int:
    """Return the exit code for the results of a run's lanes."""
    return exit_code_of("interrupted" if run.results.interrupted else run.results.verdict for run in runs)


def exit_code_of(verdicts: Iterable[str]) -> int:
    """Return the exit code for several verdicts. The priority is interrupted, failed, broken and then passed."""
    codes = {"interrupted": EXIT_INTERRUPTED, "failed": EXIT_FAILED, "broken": EXIT_BROKEN}
    seen = set(verdicts)
    return next((code for verdict, code in codes.items() if verdict in seen), EXIT_PASSED)
