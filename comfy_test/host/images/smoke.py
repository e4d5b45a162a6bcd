"""Asks a lane's image which torch it has. That ComfyUI boots in it was seen when it was built."""

from __future__ import annotations

import os
from typing import Any

from docker import DockerClient
from docker.errors import ContainerError

from comfy_test.errors import BrokenError
from comfy_test.executors.engine import MANAGED
from comfy_test.host.images.places import places_in
from comfy_test.host.images.wanted import Wanted
from comfy_test.model.lane import LaneImage, System

_ASK = "import platform, torch; print(platform.python_version(), torch.__version__, torch.version.cuda)"
ASK_BUILD = (
    "import importlib.util, pathlib, runpy; torch = pathlib.Path(importlib.util.find_spec('torch').origin); "
    "cuda = runpy.run_path(str(torch.with_name('version.py')))['cuda']; "
    "print('cu' + cuda.replace('.', '') if cuda else 'cpu')"
)
"""Prints a build such as `cu130`, without the seconds that importing torch takes."""


def smoke_test(client: DockerClient, image: str, wanted: Wanted) -> str:
    """Imports torch in the image, and returns what it saw."""
    python, torch, cuda = _answer(client, image, wanted.lane, _ASK)[-3:]
    return f"Python {python} and torch {torch}, built {'for the CPU' if cuda == 'None' else f'for CUDA {cuda}'}"


def installed_build(client: DockerClient, image: str, system: System) -> str:
    """The build of the torch that an image really holds, whatever its index was expected to give."""
    return _answer(client, image, LaneImage(torch_build="cpu", system=system), ASK_BUILD)[-1]


def _answer(client: DockerClient, image: str, lane: LaneImage, program: str) -> list[str]:
    command = [*["wine"] * (lane.system == "wine"), places_in(lane).python, "-c", program]
    limits: dict[str, Any] = {} if lane.system == "windows" else {"cap_drop": ["ALL"], "user": "1000:1000"}
    try:
        said = client.containers.run(
            image, command, remove=True, network_mode="none", labels={MANAGED: "true"}, **limits
        )
    except ContainerError as error:
        cause = os.fsdecode(error.stderr or "").strip().rpartition("\n")[2]
        raise BrokenError(f"torch does not answer in {image}: {cause}") from None
    return list(said.decode(errors="replace").split())
