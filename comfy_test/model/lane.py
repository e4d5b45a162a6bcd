"""A lane: one stranger's machine."""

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
    """A null `python` is the one of images/pins.yaml, and a null `torch` is the newest of its build."""

    model_config = ConfigDict(extra="forbid")

    torch_build: str
    system: System = "linux"
    portable: bool = False
    """It holds a release's portable bundle, which brings its own Python, torch and ComfyUI."""
    torch: str | None = None
    python: str | None = None
    add_packages: DebianPackages = ()
    remove_packages: DebianPackages = ()
    compiler: bool = False
    cuda_toolkit: bool = False

    @property
    def engine(self) -> str:
        """The system of the engine that can run it."""
        return "windows" if self.system == "windows" else "linux"


class Way(Data):
    """One way to run a lane, and how far that is known to work."""

    model_config = ConfigDict(extra="forbid")

    command: Literal["docker run", "k8s run", "run"]
    evidence: Evidence
    detail: str = ""


class Lane(Data):
    model_config = ConfigDict(extra="forbid")

    id: str
    key: str
    aliases: tuple[str, ...] = ()
    label: str
    platform: str
    backend: Backend
    on_unless_off: bool = True
    """Whether a config that switches lanes by booleans gets this one without naming it."""
    image: LaneImage | None = None
    ways: tuple[Way, ...] = ()

    @property
    def runs_on_linux(self) -> bool:
        """In a container of a Linux engine or cluster."""
        return self.image is not None and self.image.engine == "linux"

    @property
    def names(self) -> set[str]:
        return set(map(plain_name, (self.id, self.key, *self.aliases)))


def lane_named(spelling: str, lanes: Sequence[Lane]) -> Lane:
    """Ids, keys and aliases all work, with `-` or `_`, and with `gpu` for `cuda`."""
    for lane in lanes:
        if plain_name(spelling) in lane.names:
            return lane
    raise unknown_name("lane", spelling, [name for lane in lanes for name in (lane.id, lane.key)])


def plain_name(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace("+", "-").replace("-gpu", "-cuda")
