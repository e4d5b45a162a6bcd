"""Lanes, which are the clean environments that a pack is tested in: each has an OS, a backend and an install method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pydantic import ConfigDict

from comfy_test.errors import unknown_name
from comfy_test.model.base import Data
from comfy_test.model.config import DebianPackages

Backend = Literal["cpu", "cuda"]
Evidence = Literal["run for real", "run under a stand-in", "never run"]
System = Literal["linux", "wine", "windows"]


class LaneImage(Data):
    """What a lane's image is built from.

    If `python` is None, the version in images/pins.yaml is used. If `torch` is None, the newest release of
    `torch_build` is used.
    """

    model_config = ConfigDict(extra="forbid")

    torch_build: str
    system: System = "linux"
    portable: bool = False
    """Whether the image holds the portable bundle, which brings its own Python, torch and ComfyUI."""
    torch: str | None = None
    python: str | None = None
    add_packages: DebianPackages = ()
    remove_packages: DebianPackages = ()
    compiler: bool = False
    cuda_toolkit: bool = False

    @property
    def engine(self) -> str:
        """The operating system of the Docker engine that can run this image."""
        return "windows" if self.system == "windows" else "linux"


class Way(Data):
    """One command that can run a lane, with the evidence that it works."""

    model_config = ConfigDict(extra="forbid")

    command: Literal["docker run", "k8s run", "run"]
    evidence: Evidence
    detail: str = ""


class Lane(Data):
    """A clean environment that a pack can be tested in, with its names, its image and the ways to run it."""

    model_config = ConfigDict(extra="forbid")

    id: str
    key: str
    aliases: tuple[str, ...] = ()
    label: str
    platform: str
    backend: Backend
    simulated_gpu: bool = False
    """Whether ComfyUI sees a simulated GPU. The backend is still the CPU, so the lane never counts as a CUDA lane."""
    on_unless_off: bool = True
    """Whether a config that switches lanes by booleans gets this one without naming it."""
    image: LaneImage | None = None
    ways: tuple[Way, ...] = ()

    @property
    def runs_on_linux(self) -> bool:
        """Whether the lane can run in a container of a Linux engine or cluster."""
        return self.image is not None and self.image.engine == "linux"

    @property
    def names(self) -> set[str]:
        """The lane's id, key and aliases, each in its normal form."""
        return set(map(plain_name, (self.id, self.key, *self.aliases)))


def lane_named(spelling: str, lanes: Sequence[Lane]) -> Lane:
    """Return the lane that has this id, key or alias. `-` and `_` are the same, and so are `gpu` and `cuda`."""
    for lane in lanes:
        if plain_name(spelling) in lane.names:
            return lane
    raise unknown_name("lane", spelling, [name for lane in lanes for name in (lane.id, lane.key)])


def plain_name(name: str) -> str:
    """Return a lane's name in its normal form: in lower case, with hyphens, and with `cuda` instead of `gpu`."""
    return name.strip().lower().replace("_", "-").replace("+", "-").replace("-gpu", "-cuda")
