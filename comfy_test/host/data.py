"""The data files that ship with the tool: lanes.yaml, images/ and dockerfiles/."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import yaml

import comfy_test
from comfy_test.model.base import Data
from comfy_test.model.lane import Lane

PACKAGE = Path(comfy_test.__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent


class Pins(Data):
    python: str
    pythons: tuple[str, ...]
    base_image: str
    debian_suite: str
    comfyui_repo: str
    torch: str
    triples: dict[str, tuple[str, str]]
    torch_indexes: dict[str, str]
    sizes: dict[str, float]


@cache
def pins() -> Pins:
    return Pins.model_validate(yaml.safe_load((ROOT / "images/pins.yaml").read_bytes()))


@cache
def lanes() -> tuple[Lane, ...]:
    return tuple(Lane.model_validate(lane) for lane in yaml.safe_load((ROOT / "lanes.yaml").read_bytes())["lanes"])
