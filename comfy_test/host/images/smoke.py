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
from comfy_test.host.sources import setting

_ASK = "import platform, torch; print(platform.python_version(), torch.__version__, torch.version.cuda)"


def smoke_test(client: DockerClient, image: str, wanted: Wanted) -> str:
    """Returns what it saw."""
    command = [*["wine"] * (wanted.lane.system == "wine"), places_in(wanted.lane).python, "-c", _ASK]
    limits: dict[str, Any] = {} if wanted.lane.system == "windows" else {"cap_drop": ["ALL"]}
    try:
        said = client.containers.run(
            image, command, remove=True, network_mode="none", labels={MANAGED: "true"}, **limits
        )
    except ContainerError as error:
        cause = os.fsdecode(error.stderr or "").strip().rpartition("\n")[2]
        raise BrokenError(f"torch does not answer in {image}: {cause}") from None
    python, torch, cuda = said.decode(errors="replace").split()[-3:]
    built = "for the CPU" if cuda == "None" else f"for CUDA {cuda}"
    if wanted.cuda and cuda != wanted.cuda.cuda and not wanted.lane.portable:
        raise BrokenError(
            f"The torch in {image} is {torch}, built {built} and not for CUDA {wanted.cuda.cuda}. "
            f"Check {setting('torch_index')}."
        )
    return f"Python {python} and torch {torch}, built {built}"
