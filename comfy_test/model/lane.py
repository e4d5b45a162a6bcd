"""A lane: one stranger's machine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from comfy_test.errors import unknown_name
from comfy_test.model.base import Data

Backend = Literal["cpu", "cuda"]


class LaneImage(Data):
    torch_build: str
    remove_packages: tuple[str, ...] = ()


class Lane(Data):
    id: str
    key: str
    aliases: tuple[str, ...] = ()
    label: str
    platform: str
    backend: Backend
    on_unless_off: bool = True
    """Whether a config that switches lanes by booleans gets this one without naming it."""
    image: LaneImage | None = None


def lane_named(spelling: str, lanes: Sequence[Lane]) -> Lane:
    """Ids, keys and aliases all work, with `-` or `_`, and with `gpu` for `cuda`."""
    for lane in lanes:
        if _plain(spelling) in map(_plain, (lane.id, lane.key, *lane.aliases)):
            return lane
    raise unknown_name("lane", spelling, [name for lane in lanes for name in (lane.id, lane.key)])


def _plain(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace("+", "-").replace("-gpu", "-cuda")
