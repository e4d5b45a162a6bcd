"""The cache of what native lanes are copied from: a folder for each tag that an image would have."""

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
    return cache_folder() / "native" / tag.rpartition("/")[2].replace(":", "-")


def stored(tag: str, make: Callable[[Path], None], journal: Journal) -> Path:
    """Made now, unless it is there and whole."""
    folder = folder_of(tag)
    with building(f"native/{folder.name}", journal):
        if not is_whole(folder):
            with _or_nothing(folder):
                make(folder)
            _prune(folder.name.partition("-")[0])
        (folder / _WHOLE).touch()
    return folder


def is_whole(folder: Path) -> bool:
    return (folder / _WHOLE).exists()


def folders_of(kind: str) -> list[Path]:
    """Most recently used first."""
    marks = (cache_folder() / "native").glob(f"{kind}-*/{_WHOLE}")
    return [mark.parent for mark in sorted(marks, key=lambda mark: -mark.stat().st_mtime)]


def copy(folder: Path, to: Path, commands: Commands) -> None:
    """No hard link, through which a pack that edits an installed file would edit the cache."""
    try:
        if sys.platform == "win32":
            shutil.copytree(folder, to, symlinks=True)
        else:  # It shares the blocks where the file system can.
            commands.run(
                "copy the lane", "cp", "-Rp", "-c" if sys.platform == "darwin" else "--reflink=auto", folder, to
            )
    except OSError as error:
        raise BrokenError(f"comfy-test can't copy {folder} to {to}: {str(error)[:300]}") from None


def require_room(folder: Path, gigabytes: float, variable: str) -> None:
    if (free := shutil.disk_usage(folder).free / 1e9) < gigabytes:
        raise BrokenError(
            f"{folder} has {free:.1f} GB free, and the lane needs about {gigabytes:.1f} GB. "
            f"Free some, or name a folder on another disk in COMFY_TEST_{variable}."
        )


@contextmanager
def _or_nothing(folder: Path) -> Iterator[None]:
    remove(folder)  # What a killed run left.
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
    """One of this machine's, else one that uv downloads."""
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
    """An environment is of no use once its Python has been replaced."""
    return f"{python} {python.stat().st_mtime_ns}"


def runner_on(python: Path, commands: Commands, journal: Journal) -> Path:
    """The runner parses the pack's source, so it runs on the lane's Python."""
    pinned = ROOT / "images/runner.txt"

    def make(folder: Path) -> None:
        journal.step("Making the runner's environment, once")
        chapter, venv = "make the runner's environment", folder / "venv"
        commands.run(chapter, UV, "venv", "--python", python, venv)
        commands.run(chapter, UV, "pip", "install", "--python", venv, "-r", pinned, settings=["package_index"])

    digest = short_digest(identity_of(python).encode() + pinned.read_bytes())
    return python_in(stored(f"runner:{digest}", make, journal) / "venv")
