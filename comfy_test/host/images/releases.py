"""The lookup of torch and frontend releases in their indexes, so that a new release needs no change here."""

from __future__ import annotations

import json
import re
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from filelock import FileLock
from packaging.version import Version
from pydantic import BaseModel, Field
from uv import find_uv_bin

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.comfyui import LATEST, RECHECK
from comfy_test.host.images.spec import ImageSpec, package_index_build
from comfy_test.host.images.stages import FRONTEND, TRIPLE, torch_index_of
from comfy_test.host.io.environment import uv_environment
from comfy_test.host.io.files import key_for, read_note
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import PACKAGE_INDEX, cache_folder, setting, without_credentials
from comfy_test.model.stored import replacing

_LOOKUP_SECONDS = 120
_NO_SOLUTION = "No solution found"
_PLATFORMS = {"linux": "x86_64-manylinux_2_39", "wine": "windows", "windows": "windows"}


class _NoAnswerError(Exception):
    """The index could not be asked. Its text is the cause."""


class _Newest(BaseModel):
    checked: float
    versions: list[Annotated[str, Field(pattern=r"^\d[\w.!]*$")]]


@dataclass(frozen=True)
class _Index:
    """One package index, as a lane's Python sees it."""

    url: str | None
    """The index's URL, or None for uv's default."""
    source: str
    """The name of the setting that chooses this index."""
    spec: ImageSpec
    journal: Journal

    def __str__(self) -> str:
        return without_credentials(self.url) if self.url else "the package index"

    @property
    def _for_the_lane(self) -> list[str]:
        platform = [] if self.spec.on_the_host else ["--python-platform", _PLATFORMS[self.spec.lane.system]]
        return ["--python-version", self.spec.python_version, *platform]

    def pick(self, requirements: Sequence[str], resolution: str = "highest") -> list[str] | None:
        """Return the version that each requirement would get, or None if one has no wheel in this index."""
        command = [
            find_uv_bin(),
            "pip",
            "compile",
            "-",
            "--quiet",
            "--no-deps",
            "--only-binary",
            ":all:",
            "--no-annotate",
        ]
        command += [*self._for_the_lane, "--resolution", resolution]
        env = uv_environment(self.spec.sources) | {"UV_PYTHON_DOWNLOADS": "never"}
        env |= {"UV_DEFAULT_INDEX": self.url} if self.url else {}
        try:
            done = subprocess.run(
                command,
                input="\n".join(requirements),
                env=env,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_LOOKUP_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise _NoAnswerError(f"no answer in {_LOOKUP_SECONDS} s") from None
        if done.returncode and _NO_SOLUTION not in done.stderr:
            raise _NoAnswerError(without_credentials(done.stderr.strip().rpartition("\n")[2].strip()))
        picked = dict(re.findall(r"^([\w-]+)==([^\s+]+)", done.stdout, re.MULTILINE))
        return [picked[re.split(r"[<>=]", each)[0]] for each in requirements] if picked else None

    def newest(self, projects: Sequence[str]) -> list[str]:
        """Return the newest release of each project. The answer is cached for a day, or until the index answers."""
        key = key_for([self.url, projects, self._for_the_lane])
        file = cache_folder() / "releases" / f"{key}.json"
        with FileLock(file.with_suffix(".lock")):
            known = read_note(file, _Newest)
            known = known if known and len(known.versions) == len(projects) else None
            if known and not self.spec.refresh and time.time() - known.checked < RECHECK.total_seconds():
                return known.versions
            self.journal.step(f"Looking up the newest {projects[0]} at {self}")
            try:
                if (versions := self.pick(projects)) is None:
                    raise _NoAnswerError(f"it has no {' and '.join(projects)} for Python {self.spec.python_version}")
            except _NoAnswerError as error:
                if known is None:
                    raise
                self.note_fallback(projects[0], error, f"{known.versions[0]}, the newest when last checked")
                return known.versions
            with replacing(file) as draft:
                draft.write_text(json.dumps({"schema": 1, "checked": time.time(), "versions": versions}), "utf-8")
            return versions

    def note_fallback(self, project: str, cause: _NoAnswerError, used: str) -> None:
        message = f"The newest {project} can't be looked up at {self} ({cause}). Using {used}."
        self.journal.note("source-notice", message, f"Restore the connection, or set {setting(self.source)}.")

    def require(self, project: str, version: str) -> None:
        """Raise ConfigError, with the nearest releases, if the index lacks a release.

        If the index does not answer, the build reports that later.
        """
        try:
            if self.pick([f"{project}=={version}"]):
                return
            around = [self.pick([f"{project}<{version}"]), self.pick([f"{project}>{version}"], "lowest")]
        except _NoAnswerError:
            return
        if nearest := [versions[0] for versions in around if versions]:
            python = f" for Python {self.spec.python_version}" if project != FRONTEND else ""
            raise ConfigError(
                f"There is no {project} {version}{python} at {self}: choose {', '.join(nearest)} or 'latest'."
            )


def resolved(spec: ImageSpec, journal: Journal) -> ImageSpec:
    """Return the spec with exact versions of torch and the frontend, in place of `latest` or an unpinned torch."""
    if spec.lane.portable:
        return spec
    if "/" not in spec.torch_version:  # All packs then share the images, and no pack's index can supply torch.
        spec = replace(spec, extra_indexes=(), torch=_exact_torch(spec, journal))
    spec.check_torch_source()
    if spec.frontend == LATEST:
        index = _package_index(spec, journal)
        try:
            spec = replace(spec, frontend=index.newest([FRONTEND])[0])
        except _NoAnswerError as error:
            raise BrokenError(
                f"The newest frontend can't be looked up at {index} ({error}). Check {setting('package_index')}."
            ) from None
    return spec


def require_releases(spec: ImageSpec, stages_to_build: Collection[str], journal: Journal) -> None:
    """Raise ConfigError for a version that does not exist, before gigabytes are downloaded for it."""
    if "requirements" in stages_to_build and spec.frontend:
        _package_index(spec, journal).require(FRONTEND, spec.frontend)
    torch = spec.torch_version.partition("/")[0]
    if "torch" in stages_to_build and not spec.extra_indexes and re.fullmatch(r"[\d.]+", torch):
        _torch_index(spec, journal).require("torch", torch)


def _exact_torch(spec: ImageSpec, journal: Journal) -> str:
    """Return a torch version from images/pins.yaml, or else the versions as torch/torchvision/torchaudio."""
    asked, pinned, index = spec.torch_version, list(pins().triples), _torch_index(spec, journal)
    if asked != LATEST:
        if same := [version for version in pinned if Version(version) == Version(asked)]:
            return same[0]
        if Version(asked) < Version(pinned[-1]):
            raise ConfigError(
                f"Unknown torch version '{asked}': use one of {', '.join(pinned)}, a newer one, 'latest', "
                "or all three spelled out as torch/torchvision/torchaudio."
            )
    elif spec.cuda and index.source == "package_index" and package_index_build(LATEST) != spec.lane.torch_build:
        return [version for version in pinned if package_index_build(version) == spec.lane.torch_build][-1]
    try:
        if spec.lane.torch_build in pins().builds_without_torchaudio and index.source == "torch_index":
            torch, *others = *index.newest(TRIPLE[:2]), *_package_index(spec, journal).newest(TRIPLE[2:])
        else:
            torch, *others = index.newest(TRIPLE)
    except _NoAnswerError as error:
        if asked != LATEST:
            raise BrokenError(
                f"The torchvision for torch {asked} can't be looked up at {index} ({error}). "
                f"Check {setting(index.source)}, or spell out torch/torchvision/torchaudio."
            ) from None
        index.note_fallback("torch", error, f"{pinned[-1]}, the newest that this comfy-test knows")
        return pinned[-1]
    torch = torch if asked == LATEST else asked
    return torch if pins().triples.get(torch) == tuple(others) else "/".join([torch, *others])


def _torch_index(spec: ImageSpec, journal: Journal) -> _Index:
    url = torch_index_of(spec.lane.torch_build, spec.sources)
    return _package_index(spec, journal) if url == PACKAGE_INDEX else _Index(url, "torch_index", spec, journal)


def _package_index(spec: ImageSpec, journal: Journal) -> _Index:
    return _Index(spec.sources.package_index, "package_index", spec, journal)
