"""Runs the job's levels in order. A level runs even after a failure, unless something that it needs is missing."""

from __future__ import annotations

import platform
import re
import sys
import traceback
from contextlib import closing, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType

from comfy_test.errors import BrokenError, ServerError
from comfy_test.model.event import EnvironmentSeen, LevelEnded, LevelStarted
from comfy_test.model.levels import LEVELS, provider_of
from comfy_test.runner.gpu.device import prove_device
from comfy_test.runner.levels.install.restore import restore_packages
from comfy_test.runner.limits import reporting_process_limit
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.models import models_of
from comfy_test.runner.workflows.prepare import Preparer, UnvalidatedPreparer


def run_levels(session: Session, runtime: Runtime) -> None:
    """Run each level of the job, and emit its start, its end and any change to the installed packages."""
    attached = session.job.attached
    context = LevelContext(session, runtime, (UnvalidatedPreparer if attached else Preparer)(session, runtime))
    no_gpu = None
    if not session.job.change:
        restore_packages(session)
        session.image_packages = session.job.under_layer or session.target.packages()
        no_gpu = _check_gpu(session)
    # The lock takes the image's packages from this first event, and a replay restores them.
    emitted = _emit_environment(session, session.image_packages)
    if no_gpu:
        first, *rest = session.job.levels
        session.events.emit(LevelStarted(level=first))
        session.events.emit(LevelEnded(level=first, outcome="broken", reason=no_gpu))
        for name in rest:
            session.events.emit(LevelEnded(level=name, outcome="skipped", reason="the lane has no working GPU"))
        return
    # The models of a server that was running already are not the run's.
    with nullcontext() if attached and not attached.app else models_of(session), closing(context.preparer):
        for name in _in_order(session.job.levels):
            session.level = name
            session.events.emit(LevelStarted(level=name))
            session.events.emit(_run(name, context))
            # After `neighbours`, the installed packages are no longer those of the pack.
            packages = emitted.packages if name == "neighbours" else session.target.packages()
            if name == "install" or packages != emitted.packages:  # A pack may run pip at any time.
                emitted = _emit_environment(session, packages)
        for level, check in session.deferred:
            session.level = level
            session.report_all(check())


def _check_gpu(session: Session) -> str | None:
    """On a CUDA lane, check the GPU and store it in the session. Return the reason if it does not work."""
    # The host has already checked the device of an attached server.
    if session.job.cuda and session.job.target != "attached":
        try:
            session.gpu = prove_device(session.job.cuda, session.target, session.events)
        except BrokenError as error:
            return str(error)
        if cause := session.gpu.no_meter:
            message = f"NVML doesn't answer in the lane ({cause}), so VRAM is only as torch counts it."
            session.report(Evidence("vram-unmeasured", message, "`comfy-test doctor` checks the toolkit."))
    return None


def _emit_environment(session: Session, packages: dict[str, str]) -> EnvironmentSeen:
    seen = EnvironmentSeen(
        python_version=session.target.python_version,
        packages=packages,
        changes=session.package_changes,
        direct=session.target.direct_sources(),
        hardware={"os": session.target.system, "cpu": _processor()} | (session.gpu.hardware if session.gpu else {}),
    )
    session.events.emit(seen)
    return seen


def _processor() -> str:
    if sys.platform != "linux":
        return platform.processor() or platform.machine()
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text("utf-8"), re.MULTILINE)
    return named[1] if named else platform.machine()


def _in_order(levels: tuple[str, ...]) -> list[str]:
    """Return the levels in running order, with `coverage` after `registration` to use the server's list of nodes."""
    order = list(levels)
    if "coverage" in order and "registration" in order:
        order.remove("coverage")
        order.insert(order.index("registration") + 1, "coverage")
    return order


def _module_of(level: str) -> ModuleType:
    """Import a level's module, which is `levels/NAME.py` or `levels/NAME/level.py`."""
    module = import_module(f"comfy_test.runner.levels.{level}")
    return import_module(f"{module.__name__}.level") if hasattr(module, "__path__") else module


def _run(name: str, context: LevelContext) -> LevelEnded:
    session, runtime, summary = context.session, context.runtime, None
    try:
        if reason := session.job.skipped_levels.get(name):
            raise Skipped(reason)
        if missing := LEVELS[name].needs - session.provided:
            raise Skipped(f"needs {provider_of(min(missing))}, which did not succeed", "Fix that level's errors first.")
        try:
            with reporting_process_limit(session):
                summary = _module_of(name).run(context)
        except (PageFaultError, ServerError) as error:
            session.report(runtime.explain(error, f"during {name}"))
        finally:
            runtime.check_health(f"during {name}")
    except Skipped as skipped:
        return LevelEnded(level=name, outcome="skipped", reason=str(skipped), next_step=skipped.next_step)
    except BrokenError as error:
        return LevelEnded(level=name, outcome="broken", reason=str(error))
    except Exception as error:  # noqa: BLE001 - a bug in comfy-test makes the run broken.
        session.events.log(traceback.format_exc())
        return LevelEnded(level=name, outcome="broken", reason=f"comfy-test itself failed: {error!r}. See session.log.")
    return LevelEnded(level=name, reason=summary)
