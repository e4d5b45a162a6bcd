"""Decides whether the levels `pytest`, `upgrade` and `registry` apply to a pack, and collects their inputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from comfy_test.analysis.own_tests import files_with_tests
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.earlier import commit_of, last_release_tag
from comfy_test.host.pack.publishing import left_out_of_archive, rule_violations
from comfy_test.host.request import Request
from comfy_test.model.job import EarlierRelease, RegistryJob


@dataclass(frozen=True)
class ReleaseChecks:
    """The facts about a pack that `pytest`, `upgrade` and `registry` need. Each is computed on first use."""

    request: Request
    pack: Checkout
    git: Git

    def applies(self, level: str) -> bool:
        """Return whether a level, which is `pytest`, `upgrade` or `registry`, has anything to check in this pack."""
        if level == "registry":
            return self.pack.source.setting("tool", "comfy") is not None
        return bool(
            self.earlier if level == "upgrade" else files_with_tests(self.pack.source, self.pack.files.submodules)
        )

    @cached_property
    def earlier(self) -> EarlierRelease | None:
        """The release to compare with, or None. Raise ConfigError if a local pack lacks the one that --since names."""
        ref, is_replay = self.request.since, self.request.unnamed_levels is not None
        if not is_replay and Path(self.request.pack or ".").expanduser().is_dir():
            if ref:
                commit_of(ref, self.pack, self.git)
            ref = ref or last_release_tag(self.pack, self.git)
        return EarlierRelease(ref=ref) if ref else None

    @cached_property
    def registry(self) -> RegistryJob:
        """The files that the Registry's archive would lack, and what ruff finds in the others."""
        left_out = left_out_of_archive(self.pack)
        code = [path for path in self.pack.files.paths if path.endswith(".py") and path not in left_out]
        return RegistryJob(left_out=left_out, violations=tuple(rule_violations(self.pack.root, code)))
