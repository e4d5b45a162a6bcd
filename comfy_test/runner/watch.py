"""Under --watch, applies the files that the user saved and prepares the lane to run what they can affect."""

from __future__ import annotations

import shutil
from pathlib import Path, PurePosixPath

from comfy_test.errors import BrokenError
from comfy_test.model.job import Change, Job
from comfy_test.model.levels import LEVELS
from comfy_test.model.signing import verified
from comfy_test.runner.process.waiting import wait_until
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.script_errors import Scripts
from comfy_test.runner.session import Session

_UNAFFECTED = "the change can't affect it"
_SERVER_LEVELS = ("registration", "instantiation")
_SOURCE_LEVELS = ("syntax", "hazards", "javascript")


def next_round(session: Session, runtime: Runtime, number: int) -> bool:
    """Wait for the host's next job, apply its changes, and give it to the session. Return False if none came."""
    inbox = Path(session.job.places.rounds, str(number))
    start = inbox / "start"  # The host sends this file last.
    if not wait_until(start.exists, session.job.limits.hold_seconds):
        return False
    if (text := verified(f"{session.job.signing_key}/round/{number}", (inbox / "job.json").read_bytes())) is None:
        raise BrokenError(f"The lane's file {inbox}/job.json was not written by the host.")
    job = Job.model_validate_json(text)
    assert job.change is not None
    change = job.change
    session.events.resume()
    restart = change.reach == "code" or not (runtime.is_up and "server" in session.provided)
    if restart := restart or (change.reach == "scripts" and not _only_served(session, runtime, change)):
        runtime.stop(keep_page=True)
        runtime.forget_page(only_if_spent=True)
        session.provided.discard("server")
    _apply_changes(session, change, inbox / "files", job.pack.withheld)
    shutil.rmtree(inbox)
    spared = ["install", *(() if restart else _SERVER_LEVELS), *(_SOURCE_LEVELS if change.reach == "workflows" else ())]
    if change.workflows == ():
        spared += [name for name, level in LEVELS.items() if level.on_workflows]
    skipped = dict.fromkeys(spared, _UNAFFECTED) | job.skipped_levels
    keys = {name: getattr(session.job, name) for name in ("sidecar", "signing_key", "cache_key")}
    session.renew(job.model_copy(update={"skipped_levels": skipped, **keys}))
    if not restart:
        _keep_server(session, runtime, change)
    return True


def _only_served(session: Session, runtime: Runtime, change: Change) -> bool:
    """Return whether all changed scripts are in a web folder, which ComfyUI reads again at every request.

    The pack may copy any other file when it is imported, so a change to one needs a restart.
    """
    folders = [Path(folder) for folder in runtime.pack.web.values()]
    files = (session.installed / name for name in (*change.changed, *change.removed) if name in change.scripts)
    return all(any(file.is_relative_to(folder) for folder in folders) for file in files)


def _keep_server(session: Session, runtime: Runtime, change: Change) -> None:
    if session.server_seen:
        session.events.emit(session.server_seen)
    if change.reach == "scripts":
        runtime.scripts = Scripts(session, runtime.pack, runtime.server().api.get_scripts(), runtime.scripts.routes)
        runtime.forget_page()
    else:
        runtime.scripts.incomplete.clear()
        runtime.scripts.settled.clear()


def _apply_changes(session: Session, change: Change, files: Path, withheld: tuple[str, ...]) -> None:
    for supplied in (*session.supplied, *Path(session.job.places.output).iterdir()):
        _remove(supplied)
    for root in (session.source.root, session.installed):
        for name in change.removed:
            _remove(root / name)
        for name in change.changed:
            if root == session.installed and name in withheld:
                continue
            _remove(root / name)
            # Python would take a file of the same size, saved within the same second, for the one it compiled.
            _remove(root / PurePosixPath(name).parent / "__pycache__")
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(files / name, root / name, follow_symlinks=False)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif path.is_symlink() or path.exists():
        path.unlink()
