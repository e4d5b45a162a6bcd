"""Makes installers use the versions of the lock in a replay. The host reports each pin that had to be dropped."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from comfy_test.model.lock import DirectSource, Distribution

TORCH_PACKAGES = ("torch", "torchvision", "torchaudio")
"""The packages that are built for the lane's device, and that comfy-test's own installs therefore keep."""


@dataclass(frozen=True)
class Pins:
    """The versions and the git commits that installers must use, by package name."""

    versions: Mapping[str, str] = field(default_factory=dict)
    commits: Mapping[str, DirectSource] = field(default_factory=dict)

    @classmethod
    def of(cls, packages: Mapping[str, Distribution], requirements: str) -> Pins:
        """Return the pins for a lock's packages, except commits for which `requirements` names another revision."""
        versions = {name: package.version for name, package in packages.items() if not package.direct}
        sources = {name: package.direct for name, package in packages.items() if package.direct}
        return cls(versions, {n: s for n, s in sources.items() if s.commit and not _asks_otherwise(requirements, s)})

    @property
    def requirements(self) -> list[str]:
        """The pinned versions, each as `name==version`."""
        return [f"{name}=={version}" for name, version in self.versions.items()]

    @cached_property
    def variables(self) -> dict[str, str]:
        """The environment variables that make uv and pip follow these pins.

        The versions are constraints and not requirements, so a package that the pack no longer asks for is not
        installed.
        """
        variables = (
            dict.fromkeys(("UV_CONSTRAINT", "PIP_CONSTRAINT"), requirements_file(self.requirements))
            if self.versions
            else {}
        )
        if self.commits:
            variables["UV_OVERRIDE"] = requirements_file(
                [_at_commit(name, source) for name, source in self.commits.items()]
            )
        return variables

    def less_those_in(self, refusal: str) -> Pins:
        """Return these pins without the versions that an installer's error output names."""
        named = set(re.findall(r"([a-z0-9][a-z0-9-]*)==", refusal))
        return Pins({name: version for name, version in self.versions.items() if name not in named}, self.commits)


@cache
def no_pins() -> str:
    """Return the path of an empty constraints file. uv for Windows does not accept the null device as one."""
    return requirements_file([])


def _asks_otherwise(requirements: str, source: DirectSource) -> bool:
    """Return whether the requirements name another branch or commit, as a fix that is being tested may do."""
    asked = re.search(rf"{re.escape(source.url)}(?:\.git)?(?:@([^\s#]+))?", requirements)
    return asked is not None and asked[1] != source.revision


def _at_commit(name: str, source: DirectSource) -> str:
    fragment = f"#subdirectory={source.subdirectory}" if source.subdirectory else ""
    return f"{name} @ git+{source.url}@{source.commit}{fragment}"


def requirements_file(lines: list[str]) -> str:
    """Write lines to a new temporary requirements file, and return its path."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="locked-", suffix=".txt", delete=False) as file:
        file.writelines(f"{line}\n" for line in lines)
    return file.name
