"""What every level has to hand: the job, the pack, its Python, and a way to report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.errors import BrokenError
from comfy_test.model.event import Found, SecretsFound, ServerSeen
from comfy_test.model.finding import SETUP, Finding, InFile
from comfy_test.model.job import Job
from comfy_test.model.secrets import MASK, pattern_of
from comfy_test.model.workflow import Workflow
from comfy_test.outage import DISK_FULL
from comfy_test.runner.gpu.device import Device
from comfy_test.runner.gpu.vram import Meter
from comfy_test.runner.observations import Frame, Place
from comfy_test.runner.process.events import Events
from comfy_test.runner.process.windows_paths import local, spellings
from comfy_test.runner.targets import target_for


class Skipped(Exception):
    """Raised by a level that has nothing to check. Its text is the reason."""


class Session:
    def __init__(self, job: Job, events: Events) -> None:
        self.job, self.events = job, events
        self.target = target_for(job, events)
        self.source = PackSource(Path(job.places.packs, job.pack.name), job.pack.files)
        self.installed = job.places.custom_nodes / job.pack.folder
        self.level = SETUP
        self.gpu: Device | None = None
        self.provided: set[str] = set()
        self.package_changes: dict[str, tuple[str | None, str | None]] = {}
        self.image_packages: dict[str, str] = {}
        """Before any of the pack's came."""
        self.server_seen: ServerSeen | None = None
        self.supplied: list[Path] = []
        """The input files that workflows were given."""
        self.workflow_ran = False
        self.questions = count()
        """Numbers for what is asked of the host."""
        self.secrets = set(job.secret_values)
        """What no output may show. The values of widgets such as `api_key` join them as workflows are loaded."""
        self._reported: set[Finding] = set()

    def renew(self, job: Job) -> None:
        """For a further job in the same lane."""
        self.job, self.source, self.level = job, PackSource(self.source.root, job.pack.files), SETUP
        self.supplied.clear()
        self.secrets = set(job.secret_values)  # The host is told the others again, as each workflow is loaded.
        self._reported.clear()

    @property
    def workflows(self) -> list[Workflow]:
        """Those to check."""
        named = self.job.change and self.job.change.workflows
        return [workflow for workflow in self.job.workflows if named is None or workflow.name in named]

    @property
    def meter(self) -> Meter | None:
        return self.gpu.meter if self.gpu else None

    @property
    def reported(self) -> frozenset[Finding]:
        return frozenset(self._reported)

    def report(self, found: Finding) -> Finding:
        """Each cause is reported once, by the first level to meet it. Returns it as the config would have it."""
        if found.severity != "note" and DISK_FULL in f"{found.message} {found.detail}":
            raise BrokenError(f"The lane's disk is full, so free some. What met it: {found.message[:300]}")
        ruled = found.under(self.job.config.ignore)
        if ruled.severity == "error" and (gap := self.target.gap_behind(found)):
            raise BrokenError(f"This lane can't tell, as {gap}. Use a real Windows lane. It showed so: {found.message}")
        if found not in self._reported:
            self._reported.add(found)
            self.events.emit(Found(finding=ruled.model_copy(update={"level": self.level})))
        return ruled

    def report_all(self, findings: Iterable[Finding]) -> list[Finding]:
        return [self.report(found) for found in findings]

    def add_secrets(self, values: Iterable[str]) -> None:
        if fresh := set(values) - self.secrets:
            self.secrets |= fresh
            self.events.emit(SecretsFound(values=tuple(sorted(fresh))))

    def masked(self, text: str) -> str:
        return pattern.sub(MASK, text) if (pattern := pattern_of(self.secrets)) else text

    def in_pack(self, file: str | None) -> str | None:
        """A file of the installed pack, as a path from the pack's root."""
        path = Path(os.path.normpath(local(file or ".")))
        return path.relative_to(self.installed).as_posix() if path.is_relative_to(self.installed) else None

    def location(self, place: Place | Frame | None) -> InFile:
        file = place and self.in_pack(place.file)
        return {"file": file, "line": place.line} if place and file else {}

    def innermost(self, frames: Sequence[Frame]) -> Frame | None:
        """The last of the pack's own frames: the line to look at."""
        return next((frame for frame in reversed(frames) if self.in_pack(frame.file)), None)

    def shorten_paths(self, text: str) -> str:
        """With the lane's long paths as the author knows them."""
        for module in spellings(self.target.inside(self.installed).replace(".", "_x_")):
            text = text.replace(f"'{module}.", "'.")  # A module of the pack's.
        separator = "\\" if self.target.is_windows else "/"
        for folder in (self.installed, Path(self.job.places.comfyui).parent):
            inside = self.target.inside(folder).removesuffix(separator) + separator
            # Under Wine the outer one is a whole drive, which is as short as it gets.
            for start in (f"{folder.as_posix()}/", *spellings(inside) * (len(inside) > len("C:/"))):
                text = text.replace(start, "")
        return text
