"""Runs the built-in library tasks, and creates the `LibraryGuard` for a pack's [library] table."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from filelock import FileLock

from comfy_test.errors import ConfigError
from comfy_test.model.finding import counted
from comfy_test.scenarios.library.backend import HookBackend, LibraryBackend, check_hooks
from comfy_test.scenarios.library.folders import FolderBackend, SettingsFiles, check_places, located
from comfy_test.scenarios.library.lifecycle import LibraryGuard
from comfy_test.scenarios.model.ledger import USER, Ledger, ledgers_in, read_ledger, whose
from comfy_test.scenarios.model.protocol import RunState, WorkerConfig
from comfy_test.scenarios.model.run import TaskResult


def run_built_in(name: str, guard: LibraryGuard, known: Path | None, named: Collection[str] = ()) -> TaskResult:
    """Run a built-in task. `named` are the backups that clean-up must delete even if it would keep them."""
    before = guard.ledger
    match name:
        case "put-back":
            guard.put_back()
            text = "Your library and settings " + ("were live already." if before.at_rest else "are back.")
        case "put-settings-back":
            guard.put_settings_back()
            text = "Your settings " + ("were live already." if before.settings_of == USER else "are back.")
        case "load-known":
            assert known is not None
            guard.load_known(known)
            text = "The known library is live. The put-back task restores yours."
        case "back-up":
            backup = guard.back_up(f"{whose(before.live)}, backed up on request")
            guard.unpin()
            return TaskResult(ok=True, text=f"The backup {backup} holds {whose(before.live)}.", data={"backup": backup})
        case "clean-up":
            deleted, staying = guard.clean_up(named)
            lines = [f"The backup {id} stays: it may hold the only copy of {held}." for id, held in staying.items()]
            if staying:
                lines.append(f"To delete those too, run this task with: --delete {','.join(map(str, staying))}")
            text = "\n".join([f"Deleted {counted(deleted, 'backup')} of the pack's.", *lines])
        case _:
            return _report(guard)
    return TaskResult(ok=True, text=text)


def _report(guard: LibraryGuard) -> TaskResult:
    ledger, settings = guard.ledger, guard.settings
    data: dict[str, Any] = {
        "live": ledger.live,
        "contents": guard.backend.contents(),
        "backups": [{**each.model_dump(), "ours": guard.is_ours(each)} for each in guard.backend.backups()],
        "settings_of": ledger.settings_of,
        "settings": settings.shown() if isinstance(settings, SettingsFiles) else settings.read_settings(),
    }
    lines = [
        f"Live: {whose(ledger.live)}",
        f"Contents: {json.dumps(data['contents'], ensure_ascii=False)}",
        f"Backups: {len(data['backups'])}",
        *(f"  {b['id']}  {'pinned' if b['pinned'] else 'loose '}  {b['note'] or ''}".rstrip() for b in data["backups"]),
        f"Settings ({'yours' if ledger.settings_of == USER else 'not yours'}): "
        + (shown if isinstance(shown := data["settings"], str) else json.dumps(shown, ensure_ascii=False)),
    ]
    return TaskResult(ok=True, text="\n".join(lines), data=data)


def out_of_reach(worker_config: WorkerConfig, run_state: RunState) -> bool:
    """Return whether the library is a set of folders in a lane, which the worker in the sidecar can't see.

    Those folders hold no user's data, so they need no backup.
    """
    return run_state.in_lane and bool(worker_config.pack.library and worker_config.pack.library.folders)


@contextmanager
def library_guard_for(
    worker_config: WorkerConfig, run_state: RunState, site: object, on_note: Callable[[str], None]
) -> Iterator[LibraryGuard]:
    """Yield the guard of a pack's library, and lock the ledger so that only one process uses it at a time."""
    library, folder, source = worker_config.pack.library, Path(run_state.ledger_folder), Path(worker_config.source)
    assert library is not None
    if out_of_reach(worker_config, run_state):
        raise ConfigError("A library of `folders` can't be reached in a lane. Use `hooks`, or your own site.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "ledger.lock"):
        ledger = read_ledger(folder)
        # Until everything is put back, the ledger's paths are used, even if the pack now names others.
        if ledger.at_rest:
            folders = {name: located(path, source) for name, path in library.folders.items()}
            files = () if run_state.in_lane else tuple(located(path, source) for path in library.settings_files)
            check_places(folders.values(), files, (folder, source, Path(worker_config.folder), Path.home()))
            ledger = ledger.model_copy(update={"folders": folders, "settings_files": files})
            for other in ledgers_in(folder.parent) if folders else ():
                if other.in_use and other.shares_a_folder_with(ledger):
                    raise _not_put_back_error(other)
        elif not ledger.is_of(worker_config.pack.title, worker_config.source):
            raise _not_put_back_error(ledger)
        backend: LibraryBackend = FolderBackend(ledger.folders, ledger.settings_files, folder / "backups")
        if not ledger.folders:
            if not library.hooks:
                raise ConfigError("The library was backed up by `hooks`. Name them again, until it has been put back.")
            check_hooks(module := import_module(library.hooks), library)
            backend = HookBackend(module, site)
        names = {"address": run_state.address, "pack": worker_config.pack.title, "pack_folder": worker_config.source}
        settings = SettingsFiles(ledger.settings_files) if ledger.settings_files else backend
        yield LibraryGuard(ledger.model_copy(update=names), folder, backend, settings, on_note)


def _not_put_back_error(ledger: Ledger) -> ConfigError:
    return ConfigError(
        f"The pack '{ledger.pack}' has not put this library back. Wait for its run to end, or first run: "
        f'comfy-test scenario task "{ledger.pack_folder}" put-back --site {ledger.address}'
    )
