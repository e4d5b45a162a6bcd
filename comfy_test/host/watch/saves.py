"""Waits for a file that a run reads to be saved. By looking, since mounts and shared folders send no events."""

from __future__ import annotations

import time
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.git import Git
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.routes import as_sent
from comfy_test.host.request import Request
from comfy_test.host.settings import workspaces_folder

Stamps = dict[str, object]

_LOOK_SECONDS = 0.1
_IDLE_SHARE = 0.9
"""In a large pack one look takes long, and the next comes that much later."""


def stamps_of(request: Request) -> Stamps:
    root = Path(request.pack).expanduser().resolve()
    apart = [request.logs.resolve(), workspaces_folder().resolve()]
    try:
        listed = Checkout(root.name, root, list_files(root, Git(request.sources), apart, request.max_pack_bytes))
        members = as_sent(listed, "registry" if "registry" in request.install_as else "git").files.members
        files = [member.content for member in members if isinstance(member.content, Path)]
        if request.config:  # Workflows are looked for beside it.
            files += [request.config, *request.config.parent.glob("*/*.json")]
        return {**stamps_in(files), **{m.name: m.link for m in members if m.link}, **wheel_stamps(request)}
    except (ConfigError, OSError) as error:  # The next run says so, once.
        return {"": str(error)}


def wheel_stamps(request: Request) -> Stamps:
    return stamps_in(sorted(request.local_wheels.glob("*")) if request.local_wheels else [])


def stamps_in(files: list[Path]) -> Stamps:
    statuses = ((file, file.stat()) for file in files)
    return {str(file): (status.st_mtime_ns, status.st_size, status.st_mode, status.st_ino) for file, status in statuses}


def next_save(request: Request, seen: Stamps) -> Stamps:
    """Returns once two looks agree, since an editor or git writes in several steps."""
    last = seen
    while True:
        began = time.monotonic()
        now = stamps_of(request)
        if now == last != seen:
            return now
        pause = (time.monotonic() - began) * _IDLE_SHARE / (1 - _IDLE_SHARE) if now == seen else 0
        time.sleep(max(_LOOK_SECONDS, pause))
        last = now
