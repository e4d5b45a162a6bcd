"""From a pack's [library] to its keeper, for one process at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from filelock import FileLock

from comfy_test.errors import ConfigError
from comfy_test.scenarios.library.folders import FolderShelf, SettingsFiles, check_places, located
from comfy_test.scenarios.library.keeper import Keeper
from comfy_test.scenarios.library.shelf import HookShelf, Shelf, check_hooks
from comfy_test.scenarios.model.ledger import Ledger, ledgers_in, read_ledger
from comfy_test.scenarios.model.talk import Brief, Scene


def out_of_reach(brief: Brief, scene: Scene) -> bool:
    """A sidecar doesn't see its lane's files, and they are nobody's."""
    return scene.in_lane and bool(brief.pack.library and brief.pack.library.folders)


@contextmanager
def keeper_of(brief: Brief, scene: Scene, site: object, tell: Callable[[str], None]) -> Iterator[Keeper]:
    library, folder, source = brief.pack.library, Path(scene.ledger_folder), Path(brief.source)
    assert library is not None
    if out_of_reach(brief, scene):
        raise ConfigError("A library of `folders` can't be reached in a lane. Use `hooks`, or your own site.")
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "ledger.lock"):
        ledger = read_ledger(folder)
        # While anything is out, the places stay those that it came from, whatever the pack says by now.
        if ledger.at_rest:
            folders = {name: located(path, source) for name, path in library.folders.items()}
            files = () if scene.in_lane else tuple(located(path, source) for path in library.settings_files)
            check_places(folders.values(), files, (folder, source, Path(brief.folder), Path.home()))
            ledger = ledger.model_copy(update={"folders": folders, "settings_files": files})
            for other in ledgers_in(folder.parent) if folders else ():
                if other.in_use and other.shares_a_folder_with(ledger):
                    raise _not_back(other)
        elif not ledger.is_of(brief.pack.title, brief.source):
            raise _not_back(ledger)
        shelf: Shelf = FolderShelf(ledger.folders, ledger.settings_files, folder / "backups")
        if not ledger.folders:
            if not library.hooks:
                raise ConfigError("The library was backed up by `hooks`. Name them again, until it has been put back.")
            check_hooks(module := import_module(library.hooks), library)
            shelf = HookShelf(module, site)
        names = {"address": scene.address, "pack": brief.pack.title, "pack_folder": brief.source}
        settings = SettingsFiles(ledger.settings_files) if ledger.settings_files else shelf
        yield Keeper(ledger.model_copy(update=names), folder, shelf, settings, tell)


def _not_back(ledger: Ledger) -> ConfigError:
    return ConfigError(
        f"The pack '{ledger.pack}' has not put this library back. Wait for its run to end, or first run: "
        f'comfy-test scenario task "{ledger.pack_folder}" put-back --site {ledger.address}'
    )
