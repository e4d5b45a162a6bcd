"""A lane: one stranger's machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pydantic import ConfigDict

from comfy_test.errors import unknown_name
from comfy_test.model.base import Data
from comfy_test.model.config import DebianPackages

Backend = Literal["cpu", "cuda"]


class LaneImage(Data):
    """A version that is null is the one of images/pins.yaml."""

    model_config = ConfigDict(extra="forbid")

    torch_build: str
    torch: str | None = None
    python: str | None = None
    add_packages: DebianPackages = ()
    remove_packages: DebianPackages = ()
    compiler: bool = False
    cuda_toolkit: bool = False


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
