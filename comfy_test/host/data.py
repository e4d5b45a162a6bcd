"""The data files that ship with the tool: lanes.yaml, images/ and dockerfiles/."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import yaml

import comfy_test
from comfy_test.model.base import Data

PACKAGE = Path(comfy_test.__file__).parent
# A wheel carries them inside the package; a checkout has them beside it.
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent


class CudaBuild(Data):
    cuda: str
    driver: int
    capability: float


class Pins(Data):
    python: str
    pythons: tuple[str, ...]
    base_image: str
    debian_suite: str
    debian_python: str
    comfyui_repo: str
    portable_releases: str
    windows_base_image: str
    windows_python_image: str
    triples: dict[str, tuple[str, str]]
    torch_indexes: dict[str, str]
    builds_without_torchaudio: tuple[str, ...]
    package_index_builds: dict[str, str]
    cuda_builds: dict[str, CudaBuild]
    compiler: tuple[str, ...]
    conda_channel: str
    cuda_toolkit: tuple[str, ...]
    sizes: dict[str, float]


@cache
def pins() -> Pins:
    return Pins.model_validate(yaml.safe_load((ROOT / "images/pins.yaml").read_bytes()))
