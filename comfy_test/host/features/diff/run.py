"""One side of a diff: the data that is read from a stored run, and how far that run got."""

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
class PackCopy:
    """The facts that are read from a run's stored copy of the pack."""

    files: Mapping[str, str]
    """The hash of each file, by path."""
    required: frozenset[str] = frozenset()
    imports: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The imported modules of each Python file that a finding points at."""


@dataclass(frozen=True)
class Run:
    """A stored run, as far as a diff needs it."""

    source: str
    lock: Lock
    results: TestResult | None = None
    copy: PackCopy | None = None
    lane: str | None = None
    """The lane that --lane chose."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The run's findings, or none if it has no results."""
        return self.results.findings if self.results else ()

    @property
    def levels(self) -> dict[str, str]:
        """The status of each level, by name."""
        return {level.name: level.status for level in self.results.level_results} if self.results else {}

    @property
    def workflows(self) -> dict[str, str]:
        """The status of each workflow, by name."""
        return {workflow.name: workflow.status for workflow in self.results.workflows} if self.results else {}

    @property
    def installed(self) -> bool:
        """Whether the install finished, so that a package missing from the lock is one that the pack doesn't need."""
        lock = self.lock
        if not lock.packages or lock.nodes:
            return bool(lock.packages)
        if self.results:
            return self.levels.get("install") == "passed" or self.finished("registration")
        return any(map(self.brought, lock.packages))

    @property
    def registered(self) -> bool:
        """Whether the run recorded which nodes the pack registers."""
        return bool(self.lock.nodes) or self.levels.get("registration") == "passed"

    def finished(self, level: str) -> bool:
        """Return whether a level ran to its end, and so passed or failed."""
        return self.levels.get(level) in ("passed", "failed")

    def brought(self, package: str) -> bool:
        """Return whether this release of a package came from installing the pack and its peers, not from the image."""
        found, image = self.lock.packages.get(package), self.lock.image_packages
        return found is not None and bool(image) and image.get(package) != found.version


def read_run(stored: StoredRun, lane: str | None = None) -> Run:
    """Read one side of a diff from a stored run."""
    results = stored.results()
    try:
        pack = stored.lock.pack and restore(stored.lock.pack, stored.folder)
        copy = _copy(pack, results.findings if results else ()) if pack else None
    except (ConfigError, OSError):  # The locks can still be compared, and the diff says that the files were not.
        copy = None
    return Run(stored.shown, stored.lock, results, copy, lane)


def _copy(pack: Checkout, findings: tuple[Finding, ...]) -> PackCopy:
    files = {member.name: _hash(member) for member in pack.files.members if member.content or member.link}
    pointed = {found.file for found in findings} & set(pack.files.paths)
    return PackCopy(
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
