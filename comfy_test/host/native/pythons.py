"""The Pythons of a native lane: the one that it asks for, and the runner's own environment on it."""

from __future__ import annotations

import sys
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.host.data import ROOT
from comfy_test.host.digests import short_digest
from comfy_test.host.journal import Journal
from comfy_test.host.native.commands import UV, Commands, python_in
from comfy_test.host.native.store import stored

OWN_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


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
