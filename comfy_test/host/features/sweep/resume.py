"""The code that creates a sweep's folder, or finds the one to resume."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import Asked, Ledger
from comfy_test.host.features.sweep.resolver import is_outdated
from comfy_test.host.features.sweep.series import sweep_named, sweeps_in
from comfy_test.host.features.sweep.status import sweep_results_of
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.pack.kept import wheels_in
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.finding import listed

LOCK_FILE = ".lock"
_NO_STAND_INS = "--no-stand-ins"


@contextmanager
def opened(request: Request, asked: Asked, resume: bool) -> Iterator[Ledger]:
    """Lock a new or resumed sweep's folder, and yield its ledger.

    If there is nothing to resume, a new sweep begins, so that a script can always pass --resume or --name.
    """
    folder = _named(request.logs, asked) if asked.name else _to_resume(request, asked) if resume else None
    with opened_at(folder or claim_run_folder(request.logs, "sweep", None, datetime.now()).parent, asked) as ledger:
        yield ledger


@contextmanager
def opened_at(folder: Path, asked: Asked) -> Iterator[Ledger]:
    """Lock a sweep's folder, record what is asked of the sweep, and yield its ledger."""
    with locked_sweep(folder):
        ledger = Ledger(folder)
        ledger.add(asked.model_copy(update={"schema_version": ledger.schema}))
        yield ledger


def as_begun(request: Request, ledger: Ledger) -> Request:
    """Return the request, without stand-ins if the sweep was begun by a release that had none."""
    if _NO_STAND_INS in ledger.asked[0].settings:
        return request
    return replace(request, options=request.options.model_copy(update={"stand_ins": False}))


def locked_sweep(folder: Path) -> AbstractContextManager[object]:
    """Take the lock of a sweep's folder, or raise ConfigError if another process has it."""
    try:
        return FileLock(folder / LOCK_FILE, blocking=False).acquire()
    except Timeout:
        raise ConfigError(f"Another comfy-test is still working on {folder}. Wait for it, or stop it.") from None


def asking(request: Request, packs: Iterable[str], repeats: Ledger | None = None, **more: Any) -> Asked:
    """Return the ledger's line for a sweep of these packs that begins or is resumed now."""
    settings = resume_key(request) | {"--from": repeats and repeats.asked[0].timestamp}
    now = datetime.now(timezone.utc).isoformat(timespec="milliseconds")
    return Asked(timestamp=now, settings=settings, packs=tuple(packs), **more)


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """Return the flags that differ between two sweeps. A flag that the stored sweep lacks counts as equal."""
    return [flag for flag, value in now.items() if then.get(flag, value) != value]


def _named(logs: Path, asked: Asked) -> Path | None:
    folder = sweep_named(logs, str(asked.name))
    for then in Ledger(folder).asked[-1:] if folder else ():
        if flags := differences(then.settings, asked.settings):
            raise ConfigError(
                f"{folder} was started with a different {listed(flags)}. Give the same flags to resume it, "
                "or another --name to start again."
            )
    return folder


def _to_resume(request: Request, asked: Asked) -> Path | None:
    unlike = None
    for ledger in map(Ledger, sweeps_in(request.logs)):
        if ledger.asked and not set(asked.packs).isdisjoint(ledger.asked[-1].packs):
            if not (flags := differences(ledger.asked[-1].settings, asked.settings)):
                is_over = ledger.stopped or _has_ended(ledger)
                return None if is_over and is_outdated(ledger, request) else ledger.folder
            # A sweep that gave up may well need other flags.
            if not (unlike or ledger.stopped or _has_ended(ledger)):
                unlike = f"{ledger.folder} was started with a different {listed(flags)}"
    if unlike:
        raise ConfigError(f"{unlike}. Give the same flags to resume it, or leave out --resume to start again.")
    return None


def _has_ended(ledger: Ledger) -> bool:
    """Return whether every lane has run. A broken lane counts, because a long list always has a broken pack."""
    return {"not run", "interrupted"}.isdisjoint(sweep_results_of(ledger).counts)


def resume_key(request: Request) -> dict[str, Any]:
    """Return the settings that can affect a verdict, which must be unchanged to resume a sweep.

    The value of a variable may be private, so only a hash of all variables is kept.
    """
    config = request.config.read_bytes() if request.config and request.config.is_file() else None
    repo = request.sources.comfyui_repo
    options = {name: value for name, value in request.options if name not in ("offline", "stand_ins")}
    return {
        "--lane": [lane.id for lane in lanes_of(request)],
        "--levels": request.levels and list(request.levels),
        "--level": request.last_level,
        "--since": request.since,
        "--workflow": asdict(request.filters) | {"only": ",".join(request.filters.only) or None},
        "--config": config and hashlib.sha256(config).hexdigest(),
        "--branch": request.branch,
        "--install-as": list(request.install_as),
        "--comfyui-repo": repo and without_credentials(repo),
        "--comfyui-version": request.comfyui_version,
        "--python": request.python,
        "--torch-version": request.torch,
        "--frontend-version": request.frontend,
        "--comfyui-arg": request.comfyui_args and list(request.comfyui_args),
        "--with": [neighbour.name for neighbour in request.neighbours],
        "--strict": request.strict,
        "--timeout": request.timeout,
        **{f"--{name.replace('_', '-')}": value for name, value in options.items()},
        _NO_STAND_INS: not request.options.stand_ins,
        "--models": [str(path.expanduser().absolute()) for path in request.models],
        "--download-models": request.download_models,
        "--env": hashlib.sha256(ascii(sorted(request.env.items())).encode()).hexdigest(),
        "--secret": sorted(request.secrets),
        "--network": "none" if request.options.offline else None,
        "--limit": request.limits or None,
        "--memory": request.memory_bytes,
        "--max-pack-size": request.max_pack_bytes,
        "--allow-egress": sorted(f"{host}:{port}" for host, port in request.allow_egress),
        "--server-url": request.native and request.native.server_url,
        "COMFY_TEST_SCREENSHOT_TIMEOUT": request.browser_seconds,
        "COMFY_LOCAL_WHEELS": request.local_wheels and sorted(wheels_in(request.local_wheels).values()),
    }
