"""The code that creates a sweep's folder, or finds the one to resume."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import LEDGER, Asked, Ledger
from comfy_test.host.features.sweep.resolver import is_outdated
from comfy_test.host.features.sweep.status import sweep_results_of
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.pack.kept import wheels_in
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.finding import listed

_NO_STAND_INS = "--no-stand-ins"


@contextmanager
def opened(request: Request, packs: tuple[str, ...], left_out: tuple[str, ...], resume: bool) -> Iterator[Ledger]:
    """Lock a new or resumed sweep's folder, and yield its ledger.

    If there is nothing to resume, a new sweep begins, so that a script can always pass --resume.
    """
    settings = resume_key(request)
    folder = _to_resume(request, settings, packs) if resume else None
    folder = folder or claim_run_folder(request.logs, "sweep", None, datetime.now()).parent
    try:
        lock = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise ConfigError(f"Another comfy-test is still working on {folder}. Wait for it, or stop it.") from None
    with lock:
        ledger, now = Ledger(folder), datetime.now(timezone.utc).isoformat(timespec="seconds")
        ledger.add(Asked(timestamp=now, settings=settings, packs=packs, left_out=left_out))
        yield ledger


def as_begun(request: Request, ledger: Ledger) -> Request:
    """Return the request, without stand-ins if the sweep was begun by a release that had none."""
    if _NO_STAND_INS in ledger.asked[0].settings:
        return request
    return replace(request, options=request.options.model_copy(update={"stand_ins": False}))


def sweep_of(file: Path, logs: Path) -> Path | None:
    """Return the folder of the latest sweep, if `file` is in one of that sweep's runs."""
    for ledger in map(Ledger, _sweeps_in(logs)[:1]):
        if any(file.is_relative_to(ledger.folder_of(placed)) for placed in ledger.placed.values()):
            return ledger.folder
    return None


def _sweeps_in(logs: Path) -> list[Path]:
    """Return the sweeps in a logs folder, the most recently changed first."""
    files = sorted(logs.glob(f"sweep-*/{LEDGER}"), key=lambda file: file.stat().st_mtime_ns, reverse=True)
    return [file.parent for file in files if file.stat().st_size]


def _to_resume(request: Request, settings: dict[str, Any], packs: tuple[str, ...]) -> Path | None:
    unlike = None
    for folder in _sweeps_in(request.logs):
        for asked in (ledger := Ledger(folder)).asked[-1:]:
            if not set(packs).isdisjoint(asked.packs):
                # A flag that a stored sweep does not list was added later, and counts as unchanged.
                if not (flags := [flag for flag, now in settings.items() if asked.settings.get(flag, now) != now]):
                    return None if _has_ended(ledger) and is_outdated(ledger, request) else folder
                if not (unlike or _has_ended(ledger)):
                    unlike = f"{folder} was started with a different {listed(flags)}"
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
