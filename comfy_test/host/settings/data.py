"""The data files that ship with comfy-test (lanes.yaml, images/ and dockerfiles/), and a reader for users' YAML."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import yaml

import comfy_test
from comfy_test.errors import ConfigError
from comfy_test.model.base import Data

PACKAGE = Path(comfy_test.__file__).parent
# A wheel has the data files inside the package. A checkout has them beside it.
ROOT = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parent
MAX_YAML_BYTES = 2**20


class CudaBuild(Data):
    """A CUDA build of torch, with the lowest driver version and compute capability that it needs."""

    cuda: str
    driver: int
    capability: float


class ImagePins(Data):
    """The default versions, sources and sizes of the images, from images/pins.yaml."""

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
def pins() -> ImagePins:
    """Return the content of images/pins.yaml, which is read only once."""
    return ImagePins.model_validate(yaml.safe_load((ROOT / "images/pins.yaml").read_bytes()))


def read_yaml(file: Path, typed: bool = False) -> Any:
    """Read a user's YAML file, or raise ConfigError.

    Unless `typed` is set, every scalar is text, so that `python: 3.10` is not 3.1.
    """
    try:
        if file.stat().st_size > MAX_YAML_BYTES:
            raise ConfigError(f"{file} is over {MAX_YAML_BYTES >> 20} MiB, which is too large for a settings file.")
        return yaml.load(file.read_bytes(), yaml.SafeLoader if typed else yaml.BaseLoader)
    except OSError as error:
        raise ConfigError(f"{file} can't be read: {error.strerror}.") from None
    except yaml.reader.ReaderError:
        raise ConfigError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise ConfigError(f"{file} is not valid YAML: it is nested too deeply.") from None
