"""The session, which gives every level the job, the pack, the pack's Python, and a way to report findings."""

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
    """Raised by a level that has nothing to check. The message is the reason."""


class Session:
    """The state that all levels of one lane share."""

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
        """The packages that were installed before the pack was."""
        self.server_seen: ServerSeen | None = None
        self.supplied: list[Path] = []
        """The input files that workflows were given."""
        self.questions = count()
        """A counter that numbers the runner's questions to the host."""
        self.secrets = set(job.secret_values)
        """Values that no output may show. Widgets such as `api_key` add theirs as workflows are loaded."""
        self._reported: set[Finding] = set()

    def renew(self, job: Job) -> None:
        """Switch to a further job in the same lane, and forget the findings and secrets of the previous one."""
        self.job, self.source, self.level = job, PackSource(self.source.root, job.pack.files), SETUP
        self.supplied.clear()
        # The other secrets are sent to the host again as each workflow is loaded.
        self.secrets = set(job.secret_values)
        self._reported.clear()

    @property
    def workflows(self) -> list[Workflow]:
        """The workflows to check. Under --watch, these are only the ones that the change affects."""
        named = self.job.change and self.job.change.workflows
        return [workflow for workflow in self.job.workflows if named is None or workflow.name in named]

    @property
    def meter(self) -> Meter | None:
        """The VRAM meter, or None if the lane has no GPU or no NVML."""
        return self.gpu.meter if self.gpu else None

    @property
    def reported(self) -> frozenset[Finding]:
        """The findings that this job has reported so far, before the config's `ignore` rules."""
        return frozenset(self._reported)

    def report(self, found: Finding) -> Finding:
        """Emit a finding unless it was reported before, and return it with the `ignore` rules applied.

        Raise BrokenError instead if a full disk or a limitation of the lane caused it.
        """
        if found.severity != "note" and DISK_FULL in f"{found.message} {found.detail}":
            raise BrokenError(f"The lane's disk is full. Free some space. The error was: {found.message[:300]}")
        ruled = found.under(self.job.config.ignore)
        if ruled.severity == "error" and (gap := self.target.limitation_behind(found)):
            raise BrokenError(
                f"This lane can't test that, as {gap}. Use a real Windows lane. The error was: {found.message}"
            )
        if found not in self._reported:
            self._reported.add(found)
            self.events.emit(Found(finding=ruled.model_copy(update={"level": self.level})))
        return ruled

    def report_all(self, findings: Iterable[Finding]) -> list[Finding]:
        """Report each of the findings, and return them with the `ignore` rules applied."""
        return [self.report(found) for found in findings]

    def add_secrets(self, values: Iterable[str]) -> None:
        """Add values that no output may show, and send the new ones to the host."""
        if fresh := set(values) - self.secrets:
            self.secrets |= fresh
            self.events.emit(SecretsFound(values=tuple(sorted(fresh))))

    def masked(self, text: str) -> str:
        """Return a text with every known secret replaced by `***`."""
        return pattern.sub(MASK, text) if (pattern := pattern_of(self.secrets)) else text

    def in_pack(self, file: str | None) -> str | None:
        """Return a file's path relative to the installed pack's root, or None if it is outside the pack."""
        path = Path(os.path.normpath(local(file or ".")))
        return path.relative_to(self.installed).as_posix() if path.is_relative_to(self.installed) else None

    def location(self, place: Place | Frame | None) -> InFile:
        """Return a place as the `file` and `line` of a finding, or an empty dict if it is outside the pack."""
        file = place and self.in_pack(place.file)
        return {"file": file, "line": place.line} if place and file else {}

    def innermost(self, frames: Sequence[Frame]) -> Frame | None:
        """Return the innermost frame that is in the pack's own code, or None if there is none."""
        return next((frame for frame in reversed(frames) if self.in_pack(frame.file)), None)

    def shorten_paths(self, text: str) -> str:
        """Return a text with the lane's long paths shortened to those that the pack's author knows."""
        for module in spellings(self.target.inside(self.installed).replace(".", "_x_")):
            text = text.replace(f"'{module}.", "'.")  # This shortens the name of one of the pack's modules.
        separator = "\\" if self.target.is_windows else "/"
        for folder in (self.installed, Path(self.job.places.comfyui).parent):
            inside = self.target.inside(folder).removesuffix(separator) + separator
            # Under Wine the outer folder is a whole drive, which can't be made shorter.
            native = spellings(inside) if len(inside) > len("C:/") else []
            for start in (f"{folder.as_posix()}/", *native):
                text = text.replace(start, "")
        return text
