"""One side of a diff: all that is read from a stored run, and how far that run got."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.analysis.requirements import all_requirements
from comfy_test.errors import ConfigError
from comfy_test.host.features.replay.stored import StoredRun
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import file_digest
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.kept import restore
from comfy_test.model.finding import Finding
from comfy_test.model.lock import Lock
from comfy_test.model.result import TestResult

_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t]+(\w[\w.]*)", re.MULTILINE)


@dataclass(frozen=True)
class Copy:
    """What the run's copy of the pack tells."""

    files: Mapping[str, str]
    """The hash of each."""
    required: frozenset[str] = frozenset()
    imports: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each Python file that a finding points at, its modules."""


@dataclass(frozen=True)
class Run:
    source: str
    lock: Lock
    results: TestResult | None = None
    copy: Copy | None = None
    lane: str | None = None
    """What --lane chose."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.results.findings if self.results else ()

    @property
    def levels(self) -> dict[str, str]:
        return {level.name: level.status for level in self.results.level_results} if self.results else {}

    @property
    def workflows(self) -> dict[str, str]:
        return {workflow.name: workflow.status for workflow in self.results.workflows} if self.results else {}

    @property
    def installed(self) -> bool:
        """Whether a package that the lock lacks is one that the pack doesn't bring."""
        lock = self.lock
        if not lock.packages or lock.nodes:
            return bool(lock.packages)
        if self.results:
            return self.levels.get("install") == "passed" or self.finished("registration")
        return any(map(self.brought, lock.packages))

    @property
    def registered(self) -> bool:
        return bool(self.lock.nodes) or self.levels.get("registration") == "passed"

    def finished(self, level: str) -> bool:
        return self.levels.get(level) in ("passed", "failed")

    def brought(self, package: str) -> bool:
        """Whether the install of the pack and its peers put this release there."""
        found, image = self.lock.packages.get(package), self.lock.image_packages
        return found is not None and bool(image) and image.get(package) != found.version


def read_run(stored: StoredRun, lane: str | None = None) -> Run:
    results = stored.results()
    try:
        pack = stored.lock.pack and restore(stored.lock.pack, stored.folder)
        copy = _copy(pack, results.findings if results else ()) if pack else None
    except (ConfigError, OSError):  # The locks can still be compared, and the diff says that the files were not.
        copy = None
    return Run(stored.shown, stored.lock, results, copy, lane)


def _copy(pack: Checkout, findings: tuple[Finding, ...]) -> Copy:
    files = {member.name: _hash(member) for member in pack.files.members if member.content or member.link}
    pointed = {found.file for found in findings} & set(pack.files.paths)
    return Copy(
        files=files,
        required=frozenset(line.name for line in all_requirements(pack.source) if line.name),
        imports={
            file: frozenset(_IMPORT.findall((pack.root / file).read_text("utf-8-sig", errors="replace")))
            for file in pointed
            if file and file.endswith(".py")
        },
    )


def _hash(member: Member) -> str:
    return file_digest(member.content) if isinstance(member.content, Path) else f"link to {member.link}"
