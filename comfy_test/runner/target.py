"""The pack's Python: how to run it, install into it and see what it holds."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from comfy_test.model.event import Source
from comfy_test.model.installer import RECORDS, UV_LIKE_PIP, versions_in
from comfy_test.model.job import Job
from comfy_test.model.lock import DirectSource
from comfy_test.runner.child import Child
from comfy_test.runner.events import Events
from comfy_test.runner.pins import Pins


@dataclass(frozen=True)
class Outcome:
    exit_code: int | None
    """None if it ran out of time."""
    lines: list[str]

    @property
    def output(self) -> str:
        return "\n".join(self.lines)

    @property
    def ending(self) -> str:
        return "\n".join(self.lines[-30:])


class VenvTarget:
    def __init__(self, job: Job, events: Events) -> None:
        self._job, self._events = job, events
        self.python = job.places.python
        self.pins = Pins()
        self.cache: dict[str, str] = {}
        """The variables that lead installers to the download cache, while that is open."""
        self.distrusts_cache = False
        """uv then asks of each kept wheel whether it has been replaced."""
        self._for_now: dict[str, str | None] = {}
        self._root = Path(self.python).parents[1]

    @cached_property
    def site_packages(self) -> Path:
        return next(self._root.glob("lib/python3*/site-packages"))

    @cached_property
    def baseline(self) -> dict[str, Any]:
        """What the image's ComfyUI has with no pack: dockerfiles/baseline.py."""
        return dict(json.loads(Path(self._job.places.baseline).read_bytes()))

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str]:
        """The image's own variables, as in an activated environment, and those that the user named."""
        path = os.pathsep.join([str(self._root / "bin"), os.environ["PATH"]])
        active = {"PATH": path, "VIRTUAL_ENV": str(self._root), "PYTHONUNBUFFERED": "1"}
        usual = {**os.environ, **active, **self.cache, **self.pins.variables, **(extra or {}), **self._job.env}
        return {name: value for name, value in {**usual, **self._for_now}.items() if value is not None}

    @contextmanager
    def with_variables(self, variables: Mapping[str, str | None]) -> Iterator[None]:
        """For what is started meanwhile. None takes one away."""
        earlier, self._for_now = self._for_now, {**self._for_now, **variables}
        try:
            yield
        finally:
            self._for_now = earlier

    def run(self, command: Sequence[str], cwd: Path, extra: Mapping[str, str] | None = None) -> Outcome:
        self._events.log(f"$ {shlex.join([Path(command[0]).name, *command[1:]])}", "install")
        return self._wait(self.start(command, cwd, "install", extra))

    def _wait(self, child: Child) -> Outcome:
        return Outcome(child.wait(self._job.limits.install_seconds), child.lines)

    def start(self, command: Sequence[str], cwd: Path, source: Source, extra: Mapping[str, str] | None = None) -> Child:
        return Child(command, cwd, self.environment(extra), self._events, source, takes_input=source == "server")

    def install(self, arguments: Sequence[str], cwd: Path) -> Outcome:
        """uv is quick, but pip is what users have: when uv refuses, pip has the last word."""
        self._events.log(f"$ {shlex.join(['pip', 'install', *arguments])}", "install")
        self._events.log("(run with uv, which is quicker)", "install")
        command = ["install", *["--refresh"] * (self.distrusts_cache and bool(self.cache)), *arguments]
        quick, pins = self._giving_way(self.pins, lambda pins: self.uv(command, cwd, pins))
        if quick.exit_code in (0, None):
            return quick
        variables = {"PIP_RETRIES": "2", **self._only(pins)}
        return self.run([self.python, "-m", "pip", "install", *arguments], cwd, variables)

    def meet(self, pins: Pins, *flags: str) -> Pins:
        """Installs just those releases. Returns the ones that could be had."""

        def attempt(pins: Pins) -> Outcome:
            return self.uv(["install", "--no-deps", *flags, *pins.requirements]) if pins.versions else Outcome(0, [])

        return self._giving_way(pins, attempt)[1]

    def uv(self, arguments: Sequence[str], cwd: Path | None = None, pins: Pins | None = None) -> Outcome:
        variables = {**UV_LIKE_PIP, **self._only(pins or Pins())}
        return self._wait(self.start([self._job.places.uv, "pip", *arguments], cwd or self._root, "install", variables))

    def _only(self, pins: Pins) -> dict[str, str]:
        return {**dict.fromkeys(self.pins.variables, os.devnull), **pins.variables}

    def _giving_way(self, pins: Pins, attempt: Callable[[Pins], Outcome]) -> tuple[Outcome, Pins]:
        while (outcome := attempt(pins)).exit_code and (fewer := pins.less_those_in(outcome.output)) != pins:
            names = ", ".join(sorted(pins.versions.keys() - fewer.versions.keys()))
            self._events.log(f"(again, without the lock's version of {names})", "install")
            pins = fewer
        return outcome, pins

    def direct_sources(self) -> dict[str, DirectSource]:
        found = {}
        for name, distribution in self.distributions().items():
            with suppress(ValueError, LookupError):
                told = json.loads(distribution.read_text("direct_url.json") or "")
                vcs = told.get("vcs_info", {})
                found[name] = DirectSource(
                    url=re.sub(r"(?<=://)(?!git@)[^/]+@", "", told["url"]),
                    commit=vcs.get("commit_id"),
                    revision=vcs.get("requested_revision"),
                    subdirectory=told.get("subdirectory"),
                )
        return found

    def distributions(self) -> dict[str, metadata.Distribution]:
        # By folder name: reading each one's metadata takes many times as long.
        folders = [*self.site_packages.glob("*.dist-info"), *self.site_packages.glob("*.egg-info")]
        return {
            canonicalize_name(folder.stem.partition("-")[0]): metadata.PathDistribution(folder) for folder in folders
        }

    def packages(self) -> dict[str, str]:
        return versions_in(folder.name for folder in self.site_packages.glob(RECORDS))

    def check(self) -> list[str]:
        """What `pip check` reports now and didn't in the image."""
        lines = self.run([self._job.places.uv, "pip", "check", "--no-config"], self._root).lines
        return [line for line in lines if line.startswith("The package") and line not in self.baseline["pip_check"]]

    def can_import(self, module: str) -> bool:
        """Whether a top-level module of that name is in the environment or in ComfyUI."""
        return canonicalize_name(module) in self.packages() or any(
            (folder / module).is_dir() or any(folder.glob(f"{module}.*"))
            for folder in (self.site_packages, Path(self._job.places.comfyui))
        )
