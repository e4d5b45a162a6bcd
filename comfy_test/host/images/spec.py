"""The specification of a lane's images, and the paths of Python and ComfyUI inside them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import Version
from pydantic import Field

from comfy_test.errors import BrokenError
from comfy_test.host.images.comfyui import LATEST, ComfyUI
from comfy_test.host.settings.data import CudaBuild, pins
from comfy_test.host.settings.sources import PACKAGE_INDEX, Sources, setting
from comfy_test.model.base import Data
from comfy_test.model.job import BUNDLE, Places, TargetKind
from comfy_test.model.lane import LaneImage
from comfy_test.model.lock import LockedComfyUI, LockedImages


class KnownImages(Data):
    """The exact images of a lane that exist already, with the ComfyUI that they have."""

    schema_version: int = Field(default=1, alias="schema")
    images: LockedImages
    comfyui: LockedComfyUI


@dataclass(frozen=True)
class ImageSpec:
    """The versions, packages and sources that a lane's images must have."""

    lane: LaneImage
    sources: Sources
    comfyui_version: str = LATEST
    python: str | None = None
    torch: str | None = None
    frontend: str | None = None
    """The release that replaces the one that ComfyUI pins. `releases.resolved` makes this and `torch` exact."""
    extra_indexes: tuple[str, ...] = ()
    debian_packages: tuple[str, ...] = ()
    browser: bool = True
    refresh: bool = False
    comfyui: ComfyUI | None = None
    """A ComfyUI that was already found, which overrides `comfyui_version`."""
    cuda_toolkit: bool = False
    portable_version: str | None = None
    on_the_host: bool = False
    """Whether the lane is installed in a folder of this machine, and not built as an image."""
    known: KnownImages | None = None
    """The images that an earlier step found for this spec. A cluster runs them if its registry has them."""

    @property
    def python_version(self) -> str:
        """The Python version: the requested one, or else the lane's, or else the default."""
        return self.python or self.lane.python or pins().python

    @property
    def torch_version(self) -> str:
        """The torch version: the requested one, or else the lane's. A portable lane always has `latest`."""
        return LATEST if self.lane.portable else self.torch or self.lane.torch or LATEST

    @property
    def cuda(self) -> CudaBuild | None:
        """The CUDA version and its hardware requirements, or None for a CPU lane."""
        return pins().cuda_builds.get(self.lane.torch_build)

    @property
    def torch_build(self) -> str:
        """The torch build that the image should have. A package index has one build of each version, for any lane."""
        if self.sources.torch_index != PACKAGE_INDEX or self.lane.portable:
            return self.lane.torch_build
        if self.lane.system != "linux":
            return "cpu"
        if self.torch_version == LATEST and self.cuda:
            return self.lane.torch_build
        return package_index_build(self.torch_version)

    def check_torch_source(self) -> None:
        """Raise BrokenError if the torch index lacks the CUDA build that the lane needs."""
        if self.cuda and self.torch_build == "cpu":
            raise BrokenError(
                f"The package index has no CUDA build of torch for Windows. Set {setting('torch_index')}."
            )
        if self.cuda and self.torch_build != self.lane.torch_build:
            fitting = [version for version in pins().triples if package_index_build(version) == self.lane.torch_build]
            raise BrokenError(
                f"The package index's torch {self.torch_version} is a {self.torch_build} build, and this lane needs "
                f"{self.lane.torch_build}. Set {setting('torch_version')} to {fitting[-1]}, or "
                f"{setting('torch_index')} to an index that has both."
            )


def package_index_build(torch: str) -> str:
    """Return the build of a torch version that a package index has for Linux."""
    firsts, release = pins().package_index_builds, re.match(r"\d+(\.\d+)*", torch)
    reached = [build for first, build in firsts.items() if release is None or Version(first) <= Version(release[0])]
    return reached[-1] if reached else next(iter(firsts.values()))


def target_in(image: LaneImage) -> TargetKind:
    """Return the kind of Python installation that an image has."""
    if image.system == "wine":
        return "wine-portable" if image.portable else "wine"
    return "portable" if image.portable else "venv"


def places_in(image: LaneImage) -> Places:
    """Return the paths of Python, ComfyUI and the tools inside an image.

    In a Windows container, the other paths have no drive, so they are on C: too.
    """
    if image.system == "linux":
        return Places()
    drive = "C:" if image.system == "windows" else ""
    home = f"{drive}/home/comfy"
    return Places(
        python=f"{home}/{BUNDLE}/python_embeded/python.exe" if image.portable else f"{home}/python/python.exe",
        comfyui=f"{home}/{BUNDLE}/ComfyUI" if image.portable else f"{home}/ComfyUI",
        uv="C:/opt/comfy-test/venv/Scripts/uv.exe" if drive else f"{home}/uv/uv.exe",
        baseline=f"{drive}/opt/comfy-test/record/baseline.json",
        packs=f"{drive}{Places().packs}",
    )
