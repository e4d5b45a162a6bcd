"""The base target, which runs the pack's Python, installs packages into it and lists what it has."""

from __future__ import annotations

import json
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from comfy_test.model.event import Source
from comfy_test.model.finding import Finding
from comfy_test.model.installer import RECORDS, UV_LIKE_PIP, versions_in
from comfy_test.model.job import Job
from comfy_test.model.lock import DirectSource
from comfy_test.runner.process.child import Child, spawn
from comfy_test.runner.process.events import Events
from comfy_test.runner.targets.download_cache import DownloadCache
from comfy_test.runner.targets.pins import Pins, no_pins

_WINDOWS_CRASH = re.compile(r"(?:Windows fatal exception|Fatal Python error): (.+)")
_FIRST_NTSTATUS_ERROR = 0xC0000000


@dataclass(frozen=True)
class CommandResult:
    """The exit code and the output of a command that has ended."""

    exit_code: int | None
    """The exit code, or None if the command ran out of time."""
    lines: list[str]
    uv_output: str = ""
    """The output of uv, if uv failed before pip was tried. It says more about wheels than pip's."""
    last_line: str = ""

    @property
    def output(self) -> str:
        """The lines of output as one text."""
        return "\n".join(self.lines)

    @property
    def ending(self) -> str:
        """The last 30 lines of output as one text."""
        return "\n".join(self.lines[-30:])


class Target:
    """A Python for the runner's own OS, in a venv or in a folder of its own. All paths are in the runner's form."""

    is_windows = sys.platform == "win32"
    is_embedded = False
    python_options: tuple[str, ...] = ()
    """Options for the interpreter when it runs ComfyUI or pip."""
    uv_options: tuple[str, ...] = ()
    """Further options for `uv pip install`."""

    def __init__(self, job: Job, events: Events) -> None:
        self._job, self._events = job, events
        self.python = job.places.python
        self.pins = Pins()
        self.cache: DownloadCache | None = None
        """The download cache, while it is open. Only the runner's own uv uses it."""
        self.distrusts_cache = False
        """Whether uv must check that each cached wheel has not been replaced at its source."""
        folder = Path(self.python).parent
        self._is_venv = folder.name in ("bin", "Scripts")
        self._root = folder.parent if self._is_venv else folder

    @cached_property
    def site_packages(self) -> Path:
        """The folder that packages are installed into."""
        return next(self._root.glob("Lib/site-packages" if self.is_windows else "lib/python3*/site-packages"))

    @property
    def program_folders(self) -> list[Path]:
        """The folders that are put on PATH. The portable bundle has none."""
        if self._is_venv:
            return [Path(self.python).parent]
        return [] if self.is_embedded else [self._root, self._root / "Scripts", self._root / "Library/bin"]

    @property
    def python_version(self) -> str:
        """The full version of the pack's Python."""
        return str(self.baseline.get("python") or platform.python_version())

    @property
    def system(self) -> str:
        """The name and version of the operating system that the pack runs on."""
        return platform.platform()

    @property
    def server_folder(self) -> Path:
        """ComfyUI's working folder."""
        return Path(self._job.places.comfyui)

    def server_command(self, arguments: Sequence[str]) -> list[str]:
        """Return ComfyUI's script with those arguments and the server's address."""
        # If an option is repeated, the last one counts, so the user's arguments can't change the address.
        return ["main.py", *arguments, "--listen", self._job.listen, "--port", str(self._job.port)]

    def inside(self, path: str | Path) -> str:
        """Return a path in the form that the pack's Python uses. `windows_paths.local` converts it back."""
        return str(Path(path))

    def ask_for_stacks(self, server: Child, stacks: Path) -> None:
        """Ask the probe to write the stacks of the server's threads to the file `stacks`."""
        if sys.platform == "win32" or self.is_windows:
            stacks.with_suffix(".asked").touch()
        else:
            server.process.send_signal(signal.SIGUSR1)

    def crash(self, exit_code: int, stacks: str) -> str | None:
        """Return the signal or Windows exception that killed a process, or None if it exited by itself."""
        if exit_code < 0:
            name = next((known.name for known in signal.Signals if known == -exit_code), f"signal {-exit_code}")
            return f"{name} ({signal.strsignal(-exit_code)})"
        if self.is_windows and exit_code > 1 and (causes := _WINDOWS_CRASH.findall(stacks)):
            return f"a Windows exception ({causes[-1].strip()})"
        return f"the Windows exception {exit_code:#x}" if exit_code >= _FIRST_NTSTATUS_ERROR else None

    def limitation_behind(self, found: Finding) -> str | None:
        """Return what this lane lacks and users' machines have, if that caused the finding. Else return None."""
        return None

    @cached_property
    def baseline(self) -> dict[str, Any]:
        """What the image's ComfyUI has with no pack installed, as dockerfiles/baseline.py recorded it."""
        return dict(json.loads(Path(self._job.places.baseline).read_bytes()))

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the variables for a child process: the image's, those of an activated venv, and the job's."""
        path = os.pathsep.join([*map(str, self.program_folders), os.environ["PATH"]])
        active = {"PATH": path, "PYTHONUNBUFFERED": "1"}
        active |= {"VIRTUAL_ENV": str(self._root)} if self._is_venv else {"UV_PYTHON": self.python}
        if self.is_windows:  # A Windows console accepts any character, but a pipe like this one would use cp1252.
            active["PYTHONIOENCODING"] = "utf-8"
        return {**os.environ, **active, **self.pins.variables, **(extra or {}), **self._job.env}

    def run(self, command: Sequence[str], cwd: Path, extra: Mapping[str, str] | None = None) -> CommandResult:
        """Log and run a command of the install, and wait for it up to the install's time limit."""
        self._events.log(f"$ {shlex.join([Path(command[0]).name, *command[1:]])}", "install")
        return self._wait(self.start(command, cwd, "install", extra))

    def _wait(self, child: Child) -> CommandResult:
        return CommandResult(child.wait(self._job.limits.install_seconds), child.lines, last_line=child.last_line)

    def start(
        self,
        command: Sequence[str],
        cwd: Path,
        source: Source,
        extra: Mapping[str, str] | None = None,
        overrides: Mapping[str, str | None] | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> Child:
        """Start a program. The job's variables win over `extra`, and `overrides` win over those; None removes one."""
        if self.cache and command[0] != self._job.places.uv:
            self.cache.distrust()
        variables = {**self.environment(extra), **(overrides or {})}
        env = {name: value for name, value in variables.items() if value is not None}
        return self._spawn(command, cwd, env, source, stdin)

    def _spawn(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], source: Source, stdin: int) -> Child:
        return Child(spawn(command, cwd, env, stdin), self._events, source)

    def install(self, arguments: Sequence[str], cwd: Path) -> CommandResult:
        """Run `pip install` with uv, which is faster. If uv fails, run pip itself, because users have pip."""
        self._events.log(f"$ {shlex.join(['pip', 'install', *arguments])}", "install")
        self._events.log("(run with uv, which is quicker)", "install")
        refresh = ["--refresh"] if self.distrusts_cache and self.cache else []
        command = ["install", *self.uv_options, *refresh, *arguments]
        quick, pins = self._retry_with_fewer_pins(self.pins, lambda pins: self.uv(command, cwd, pins))
        if quick.exit_code in (0, None):
            return quick
        variables = {"PIP_RETRIES": "2", **self._only(pins)}
        by_pip = self.run([self.python, *self.python_options, "-m", "pip", "install", *arguments], cwd, variables)
        return replace(by_pip, uv_output=quick.output)

    def install_pins(self, pins: Pins, *flags: str, cwd: Path | None = None) -> Pins:
        """Install exactly the pinned releases, without their dependencies. Return the pins that were available."""

        def attempt(pins: Pins) -> CommandResult:
            return (
                self.uv(["install", "--no-deps", *flags, *pins.requirements], cwd)
                if pins.versions
                else CommandResult(0, [])
            )

        return self._retry_with_fewer_pins(pins, attempt)[1]

    def uv(self, arguments: Sequence[str], cwd: Path | None = None, pins: Pins | None = None) -> CommandResult:
        """Run `uv pip` with these arguments, limited by `pins` and with the download cache if it is open."""
        variables = {**UV_LIKE_PIP, **self._only(pins or Pins()), **(self.cache.variables if self.cache else {})}
        child = self.start([self._job.places.uv, "pip", *arguments], cwd or self._root, "install", variables)
        outcome = self._wait(child)
        if self.cache:
            with suppress(OSError):  # The next run downloads again what could not be recorded.
                self.cache.record()
        return outcome

    def _only(self, pins: Pins) -> dict[str, str]:
        return {**{name: no_pins() for name in self.pins.variables}, **pins.variables}

    def _retry_with_fewer_pins(
        self, pins: Pins, attempt: Callable[[Pins], CommandResult]
    ) -> tuple[CommandResult, Pins]:
        while (outcome := attempt(pins)).exit_code and (fewer := pins.less_those_in(outcome.output)) != pins:
            names = ", ".join(sorted(pins.versions.keys() - fewer.versions.keys()))
            self._events.log(f"(again, without the lock's version of {names})", "install")
            pins = fewer
        return outcome, pins

    def direct_sources(self) -> dict[str, DirectSource]:
        """Return the URL of each installed package that did not come from an index, without its login."""
        found = {}
        for name, distribution in self.distributions().items():
            with suppress(ValueError, LookupError):
                record = json.loads(distribution.read_text("direct_url.json") or "")
                vcs = record.get("vcs_info", {})
                found[name] = DirectSource(
                    url=re.sub(r"(?<=://)(?!git@)[^/]+@", "", record["url"]),
                    commit=vcs.get("commit_id"),
                    revision=vcs.get("requested_revision"),
                    subdirectory=record.get("subdirectory"),
                )
        return found

    def distributions(self) -> dict[str, metadata.Distribution]:
        """Return the metadata of each installed package by its canonical name."""
        # The names come from the folders, because reading each package's metadata is many times slower.
        folders = [*self.site_packages.glob("*.dist-info"), *self.site_packages.glob("*.egg-info")]
        return {
            canonicalize_name(folder.stem.partition("-")[0]): metadata.PathDistribution(folder) for folder in folders
        }

    def packages(self) -> dict[str, str]:
        """Return the version of each installed package by its canonical name."""
        return versions_in(folder.name for folder in self.site_packages.glob(RECORDS))

    def check(self) -> list[str]:
        """Return the conflicts that `pip check` reports now and did not report in the image."""
        lines = self.run([self._job.places.uv, "pip", "check", "--no-config"], self._root).lines
        return [line for line in lines if line.startswith("The package") and line not in self.baseline["pip_check"]]

    def can_import(self, module: str) -> bool:
        """Return whether the environment or ComfyUI has a top-level module of this name."""
        return canonicalize_name(module) in self.packages() or any(
            (folder / module).is_dir() or any(folder.glob(f"{module}.*"))
            for folder in (self.site_packages, Path(self._job.places.comfyui))
        )
