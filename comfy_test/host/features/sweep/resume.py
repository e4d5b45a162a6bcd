"""A sweep's folder: a new one, or the one to resume."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep.ledger import LEDGER, Asked, Ledger
from comfy_test.host.features.sweep.resolver import is_outdated
from comfy_test.host.features.sweep.status import standing_of
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.pack.kept import wheels_in
from comfy_test.host.plan.variants import lanes_of
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.finding import listed


@contextmanager
def opened(request: Request, packs: tuple[str, ...], left_out: tuple[str, ...], resume: bool) -> Iterator[Ledger]:
    """With nothing to resume, a new sweep begins, so that a script can always pass --resume."""
    settings = resume_key(request)
    folder = _to_resume(request, settings, packs) if resume else None
    folder = folder or claim_run_folder(request.logs, "sweep", None, datetime.now()).parent
    try:
        lock = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise ConfigError(f"Another comfy-test is still working on {folder}. Let it end, or end it.") from None
    with lock:
        ledger, now = Ledger(folder), datetime.now(timezone.utc).isoformat(timespec="seconds")
        ledger.add(Asked(timestamp=now, settings=settings, packs=packs, left_out=left_out))
        yield ledger


def sweep_of(file: Path, logs: Path) -> Path | None:
    """The latest sweep of the logs folder, if the file is in one of its runs."""
    for ledger in map(Ledger, _sweeps_in(logs)[:1]):
        if any(file.is_relative_to(ledger.folder_of(placed)) for placed in ledger.placed.values()):
            return ledger.folder
    return None


def _sweeps_in(logs: Path) -> list[Path]:
    """The one that was last worked on comes first."""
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
                    unlike = f"{folder} was begun with another {listed(flags)}"
    if unlike:
        raise ConfigError(f"{unlike}. Give the same flags to resume it, or leave out --resume to begin anew.")
    return None


def _has_ended(ledger: Ledger) -> bool:
    """Each lane has had its turn. A broken one counts, as some pack of a long list is always broken."""
    return {"not run", "interrupted"}.isdisjoint(standing_of(ledger).counts)


def resume_key(request: Request) -> dict[str, Any]:
    """What bears on a verdict. A variable's value may be private, so only a hash of them all is kept."""
    config = request.config.read_bytes() if request.config and request.config.is_file() else None
    repo = request.sources.comfyui_repo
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
        **{f"--{name.replace('_', '-')}": value for name, value in request.options if name != "offline"},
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
