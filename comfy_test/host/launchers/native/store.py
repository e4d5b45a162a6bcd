"""The cache that native lanes are copied from, with a folder for each tag that an image would have."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.executors.native.janitor import remove
from comfy_test.host.io.files import short_digest
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.locks import building
from comfy_test.host.launchers.native.commands import (
    UV,
    Commands,
    python_in,
)
from comfy_test.host.settings.data import ROOT
from comfy_test.host.settings.sources import cache_folder

_WHOLE = "last-used"
_KEPT = 2
_IN_USE_SECONDS = 2 * 24 * 3600
OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


def folder_of(tag: str) -> Path:
    """Return the cache's folder for an image tag."""
    return cache_folder() / "native" / tag.rpartition("/")[2].replace(":", "-")


def stored(tag: str, make: Callable[[Path], None], journal: Journal) -> Path:
    """Return the cache's folder for a tag, and call `make` to fill it if it is missing or incomplete."""
    folder = folder_of(tag)
    with building(f"native/{folder.name}", journal):
        if not is_whole(folder):
            with _removed_on_error(folder):
                make(folder)
            _prune(folder.name.partition("-")[0])
        (folder / _WHOLE).touch()
    return folder


def is_whole(folder: Path) -> bool:
    """Return whether a folder of the cache was built completely."""
    return (folder / _WHOLE).exists()


def folders_of(kind: str) -> list[Path]:
    """Return the cache's complete folders of one kind, the most recently used first."""
    marks = (cache_folder() / "native").glob(f"{kind}-*/{_WHOLE}")
    return [mark.parent for mark in sorted(marks, key=lambda mark: -mark.stat().st_mtime)]


def copy(folder: Path, to: Path, commands: Commands) -> None:
    """Copy a folder without hard links, through which a pack that edits an installed file would edit the cache."""
    try:
        if sys.platform == "win32":
            shutil.copytree(folder, to, symlinks=True)
        else:  # cp shares the blocks if the file system supports that.
            commands.run(
                "copy the lane", "cp", "-Rp", "-c" if sys.platform == "darwin" else "--reflink=auto", folder, to
            )
    except OSError as error:
        raise BrokenError(f"comfy-test can't copy {folder} to {to}: {str(error)[:300]}") from None


def require_room(folder: Path, gigabytes: float, variable: str) -> None:
    """Raise BrokenError if a folder's disk has too little space. COMFY_TEST_<variable> chooses the folder."""
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes:
        raise BrokenError(
            f"{folder} has {free:.1f} GB free, and the lane needs about {gigabytes:.1f} GB. "
            f"Free some, or name a folder on another disk in COMFY_TEST_{variable}."
        )


@contextmanager
def _removed_on_error(folder: Path) -> Iterator[None]:
    remove(folder)  # A killed run may have left an incomplete folder.
    folder.mkdir(parents=True)
    try:
        yield
    except BaseException:
        remove(folder)
        raise


def _prune(kind: str) -> None:
    for folder in folders_of(kind)[_KEPT:]:
        if time.time() - (folder / _WHOLE).stat().st_mtime > _IN_USE_SECONDS:
            (folder / _WHOLE).unlink(missing_ok=True)
            remove(folder)


def find_python(version: str, commands: Commands, journal: Journal) -> Path:
    """Return the path of a Python version on this machine, and let uv download it if there is none."""
    if version == OWN_VERSION:
        return Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    find = [UV, "python", "find", "--no-project", "--system", f"cpython@{version}"]
    found, lines = commands.attempt(*find)
    if not found:
        journal.step(f"Getting Python {version}")
        found, lines = commands.attempt(UV, "python", "install", "--no-bin", "--no-registry", version)
        found, lines = commands.attempt(*find, "--managed-python") if found else (found, lines)
    if not found:
        raise BrokenError(
            f"Python {version} is not on the PATH, and uv can't download it: {' '.join(lines[-1:]).strip()}. "
            f"Install it, or pass --python {OWN_VERSION}."
        )
    return Path(lines[-1]).resolve()


def identity_of(python: Path) -> str:
    """Return a text that changes when a Python is replaced, because its environments are then unusable."""
    return f"{python} {python.stat().st_mtime_ns}"


def runner_on(python: Path, commands: Commands, journal: Journal) -> Path:
    """Return the Python of the runner's cached environment.

    The runner parses the pack's source, so it must use the same Python as the lane.
    """
    pinned = ROOT / "images/runner.txt"

    def make(folder: Path) -> None:
        journal.step("Making the runner's environment, once")
        chapter, venv = "make the runner's environment", folder / "venv"
        commands.run(chapter, UV, "venv", "--python", python, venv)
        commands.run(chapter, UV, "pip", "install", "--python", venv, "-r", pinned, settings=["package_index"])

    digest = short_digest(identity_of(python).encode() + pinned.read_bytes())
    return python_in(stored(f"runner:{digest}", make, journal) / "venv")
