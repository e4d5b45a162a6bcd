"""What a run asks of its images.

Which Python a lane's image holds, and where.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import Version

from comfy_test.errors import BrokenError
from comfy_test.host.images.comfyui import LATEST, ComfyUI
from comfy_test.host.settings.data import CudaBuild, pins
from comfy_test.host.settings.sources import PACKAGE_INDEX, Sources, setting
from comfy_test.model.job import BUNDLE, Places, TargetKind
from comfy_test.model.lane import LaneImage


@dataclass(frozen=True)
class ImageSpec:
    lane: LaneImage
    sources: Sources
    comfyui_version: str = LATEST
    python: str | None = None
    torch: str | None = None
    frontend: str | None = None
    """In place of the release that ComfyUI pins. `releases.resolved` makes this and `torch` exact."""
    extra_indexes: tuple[str, ...] = ()
    debian_packages: tuple[str, ...] = ()
    browser: bool = True
    refresh: bool = False
    comfyui: ComfyUI | None = None
    """Already found, in place of `comfyui_version`."""
    cuda_toolkit: bool = False
    portable_version: str | None = None
    on_the_host: bool = False
    """It is laid out in a folder of this machine, and not built as an image."""

    @property
    def python_version(self) -> str:
        return self.python or self.lane.python or pins().python

    @property
    def torch_version(self) -> str:
        return LATEST if self.lane.portable else self.torch or self.lane.torch or LATEST

    @property
    def cuda(self) -> CudaBuild | None:
        return pins().cuda_builds.get(self.lane.torch_build)

    @property
    def torch_build(self) -> str:
        """The build that the image is expected to hold. A package index has one of each version, whatever the lane."""
        if self.sources.torch_index != PACKAGE_INDEX or self.lane.portable:
            return self.lane.torch_build
        if self.lane.system != "linux":
            return "cpu"
        if self.torch_version == LATEST and self.cuda:
            return self.lane.torch_build
        return package_index_build(self.torch_version)

    def check_torch_source(self) -> None:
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
    """The build of that torch that a package index has for Linux."""
    firsts, release = pins().package_index_builds, re.match(r"\d+(\.\d+)*", torch)
    reached = [build for first, build in firsts.items() if release is None or Version(first) <= Version(release[0])]
    return reached[-1] if reached else next(iter(firsts.values()))


def target_in(image: LaneImage) -> TargetKind:
    if image.system == "wine":
        return "wine-portable" if image.portable else "wine"
    return "portable" if image.portable else "venv"


def places_in(image: LaneImage) -> Places:
    """In a Windows container the others are on C: too, which is where a path with no drive leads."""
    if image.system == "linux":
        return Places()
    drive = "C:" * (image.system == "windows")
    home = f"{drive}/home/comfy"
    return Places(
        python=f"{home}/{BUNDLE}/python_embeded/python.exe" if image.portable else f"{home}/python/python.exe",
        comfyui=f"{home}/{BUNDLE}/ComfyUI" if image.portable else f"{home}/ComfyUI",
        uv="C:/opt/comfy-test/venv/Scripts/uv.exe" if drive else f"{home}/uv/uv.exe",
        baseline=f"{drive}/opt/comfy-test/record/baseline.json",
        packs=f"{drive}{Places().packs}",
    )
