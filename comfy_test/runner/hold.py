"""The runner's last phase, in which it waits for the host to collect the files and remove the lane."""

from __future__ import annotations

import os
import shlex
from itertools import count
from pathlib import Path

from comfy_test.model.event import LevelsEnded
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.run_levels import run_levels
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session
from comfy_test.runner.targets.pins import Pins
from comfy_test.runner.watch import next_round


def hold(session: Session, runtime: Runtime) -> None:
    """Emit the last event and wait to be collected, or under --watch run further jobs.

    The wait has a time limit, so the lane ends by itself if the host has gone.
    """
    job = session.job
    if job.watched:
        _run_watch_jobs(session, runtime)
        return
    if job.for_a_person:
        _write_shell_setup(session)
    session.events.emit(LevelsEnded())
    serves = job.for_a_person and "registration" in job.levels
    wait_until(lambda: serves and not runtime.is_up, job.limits.hold_seconds, 0.2)


def _run_watch_jobs(session: Session, runtime: Runtime) -> None:
    for number in count(1):
        session.events.mute_after(LevelsEnded())
        if not next_round(session, runtime, number):
            return
        run_levels(session, runtime)


def _write_shell_setup(session: Session) -> None:
    session.target.pins = Pins()  # A person may want to try other versions.
    variables = {name: value for name, value in session.target.environment().items() if os.environ.get(name) != value}
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name.isidentifier()]
    lines.append(f"cd {shlex.quote(session.job.places.comfyui)}")
    Path(session.job.places.shell_setup).write_text("\n".join(lines) + "\n", "utf-8")
