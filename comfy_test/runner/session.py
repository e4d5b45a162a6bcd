"""The session, which gives every level the job, the pack, the pack's Python, and a way to report findings."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

from comfy_test.analysis.source import PackSource
from comfy_test.errors import BrokenError
from comfy_test.model.event import Found, SecretsFound, ServerSeen
from comfy_test.model.finding import SETUP, SEVERITIES, Finding, InFile, Severity, listed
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
from comfy_test.runner.verdict.evidence import Evidence, Owner
from comfy_test.runner.verdict.policy import finding_for, ruling_on


class Skipped(Exception):
    """Raised by a level that has nothing to check. The message is the reason."""

    def __init__(self, reason: str | None, next_step: str | None = None) -> None:
        super().__init__(reason)
        self.next_step = next_step


class PassedRun(NamedTuple):
    """What a later level needs to know in order to decide whether to repeat a workflow that passed."""

    seconds: float
    asked_for_device: bool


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
        self.server_output: Callable[[], Sequence[str]] = tuple
        """A function that returns the latest lines of the latest server's output."""
        self.is_network_cut = False
        self.slow_failures: set[Hashable] = set()
        """The failures whose control with larger pictures has run out of time, and is not tried again."""
        self.logged_on_stand_ins: set[Hashable] = set()
        """The causes of the exceptions that nodes logged in workflows that had a stand-in for a model or a pack."""
        self.supplied: list[Path] = []
        """The input files that workflows were given."""
        self.questions = count()
        """A counter that numbers the runner's questions to the host."""
        self.secrets = set(job.secret_values)
        """Values that no output may show. Widgets such as `api_key` add theirs as workflows are loaded."""
        self.reported: set[Finding] = set()
        self._causes: dict[tuple[Hashable, bool], Finding] = {}
        """The worst finding so far, by its cause and by whether a rule ignores it."""
        self.deferred: list[tuple[str, Callable[[], Iterable[Evidence]]]] = []
        """Checks that run after the last level, each with its own level, as a run may prove what they only suspect."""
        self.nodes_ran: set[str] = set()
        """The node types that a workflow has run."""
        self.nodes_stuck: set[str | None] = set()
        """The node types that have hung or ended the server in a workflow."""
        self.passed: dict[str, PassedRun] = {}
        """The workflows that have passed, by name."""

    def renew(self, job: Job) -> None:
        """Switch to a further job in the same lane, and forget the findings and secrets of the previous one."""
        self.job, self.source, self.level = job, PackSource(self.source.root, job.pack.files), SETUP
        self.supplied.clear()
        # The other secrets are sent to the host again as each workflow is loaded.
        self.secrets = set(job.secret_values)
        for earlier in (self.reported, self._causes, self.deferred, self.nodes_ran, self.nodes_stuck, self.passed):
            earlier.clear()

    @property
    def workflows(self) -> list[Workflow]:
        """The workflows to check. Under --watch, these are only the ones that the change affects."""
        named = self.job.change and self.job.change.workflows
        return [workflow for workflow in self.job.workflows if named is None or workflow.name in named]

    @property
    def meter(self) -> Meter | None:
        """The VRAM meter, or None if the lane has no GPU or no NVML."""
        return self.gpu.meter if self.gpu else None

    def has_reported(self, cause: Hashable) -> bool:
        """Return whether a finding with this cause has been reported."""
        return any((cause, ignored) in self._causes for ignored in (False, True))

    def is_new(self, evidence: Evidence) -> bool:
        """Return whether the evidence would give a finding, because its cause is new or is now shown to be worse."""
        found = finding_for(evidence)
        return found is not None and self._is_new(evidence.cause or found, found.under(self.job.config.ignore))

    def _is_new(self, cause: Hashable, found: Finding) -> bool:
        known = self._causes.get((cause, found.ignored))
        return known is None or SEVERITIES.index(found.severity) < SEVERITIES.index(known.severity)

    def report(self, evidence: Evidence) -> Finding | None:
        """Have the policy judge the evidence, and emit its finding. Return that finding, or None if it gives none."""
        return next(iter(self.report_all([evidence])), None)

    def report_all(self, every: Iterable[Evidence]) -> list[Finding]:
        """Have the policy judge each piece of evidence, and emit one finding for each cause that is new or worse.

        Return the findings of all causes, with the `ignore` rules applied. Raise BrokenError if comfy-test itself, a
        full disk or a limitation of the lane is the cause.
        """
        groups: dict[tuple[Hashable, Severity, bool], list[Finding]] = {}
        try:
            for evidence in every:
                if self.level in self.job.unnamed_levels:
                    evidence = replace(evidence, unasked=True)
                if ruling_on(evidence) == "broken":
                    raise BrokenError(f"{evidence.message} {evidence.hint}")
                if found := finding_for(evidence):
                    found = self._checked(found)
                    groups.setdefault((evidence.cause or found, found.severity, found.ignored), []).append(found)
        finally:  # What was seen before a failure of the page or the server still counts.
            for (cause, _, ignored), group in sorted(groups.items(), key=lambda each: SEVERITIES.index(each[0][1])):
                if self._is_new(cause, group[0]):
                    self._causes[cause, ignored] = self._emit(_merged(group), self._causes.get((cause, ignored)))
        return [_merged(group) for group in groups.values()]

    def report_static(self, findings: Iterable[Finding]) -> None:
        """Emit the findings of the static rules, which `lint` shares and which have their severities already."""
        for found in findings:
            self._emit(self._checked(found))

    def _checked(self, found: Finding) -> Finding:
        if found.severity != "note" and DISK_FULL in f"{found.message} {found.detail}":
            raise BrokenError(f"The lane's disk is full. Free some space. The error was: {found.message[:300]}")
        ruled = found.under(self.job.config.ignore)
        if ruled.severity == "error" and (gap := self.target.limitation_behind(found)):
            raise BrokenError(
                f"This lane can't test that, as {gap}. Use a real Windows lane. The error was: {found.message}"
            )
        return ruled

    def _emit(self, found: Finding, replaces: Finding | None = None) -> Finding:
        of_level = found.model_copy(update={"level": self.level})
        if found not in self.reported:
            self.reported.add(found)
            self.events.emit(Found(finding=of_level, replaces=replaces))
        return of_level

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

    def owner_of(self, frames: Sequence[Frame]) -> Owner:
        """Return whose code a stack is in: the pack's, that of another pack, or none that can be told."""
        if self.innermost(frames):
            return "pack"
        return "other" if any(Path(f.file).is_relative_to(self.installed.parent) for f in frames) else "unknown"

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


def _merged(group: Sequence[Finding]) -> Finding:
    """Return the first of the findings of one cause, with the nodes of the others named in its message."""
    first = group[0]
    if not (others := {each.node: each for each in group if each.node and each.node != first.node}):
        return first
    message = f"{first.message.rstrip('.')}. The same goes for {listed(others)}."
    rest = "\n".join(f"{each.place} {each.message}".strip() for each in others.values())
    return first.model_copy(update={"message": message, "detail": f"{first.detail or ''}\n\n{rest}".strip()})
