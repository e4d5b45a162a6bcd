"""In a replay, holds installers to the versions of the lock. A pin that can't be met gives way; the host reports it."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

from comfy_test.model.lock import DirectSource, Distribution


@dataclass(frozen=True)
class Pins:
    versions: Mapping[str, str] = field(default_factory=dict)
    commits: Mapping[str, DirectSource] = field(default_factory=dict)

    @classmethod
    def of(cls, packages: Mapping[str, Distribution], requirements: str) -> Pins:
        versions = {name: package.version for name, package in packages.items() if not package.direct}
        sources = {name: package.direct for name, package in packages.items() if package.direct}
        return cls(versions, {n: s for n, s in sources.items() if s.commit and not _asks_otherwise(requirements, s)})

    @property
    def requirements(self) -> list[str]:
        return [f"{name}=={version}" for name, version in self.versions.items()]

    @cached_property
    def variables(self) -> dict[str, str]:
        """Constraints, not requirements: a package that the pack no longer asks for must not be there."""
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
        named = set(re.findall(r"([a-z0-9][a-z0-9-]*)==", refusal))
        return Pins({name: version for name, version in self.versions.items() if name not in named}, self.commits)


@cache
def no_pins() -> str:
    """An empty file. uv for Windows takes no null device for one."""
    return requirements_file([])


def _asks_otherwise(requirements: str, source: DirectSource) -> bool:
    """A fix on trial may name another branch or commit."""
    asked = re.search(rf"{re.escape(source.url)}(?:\.git)?(?:@([^\s#]+))?", requirements)
    return asked is not None and asked[1] != source.revision


def _at_commit(name: str, source: DirectSource) -> str:
    return f"{name} @ git+{source.url}@{source.commit}" + (
        f"#subdirectory={source.subdirectory}" * bool(source.subdirectory)
    )


def requirements_file(lines: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="locked-", suffix=".txt", delete=False) as file:
        file.writelines(f"{line}\n" for line in lines)
    return file.name
