"""`comfy-test docker build` for a ComfyUI that differs from the lane's in its code alone."""

import re
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import Any

from benchmarks.floor import docker
from benchmarks.old_tool import comfyui_of
from benchmarks.packs import append
from benchmarks.product import COMMAND, ENVIRONMENT


def lane_image(provenance: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        comfyui = comfyui_of(provenance["image_id"], Path(scratch))
        append(comfyui / "nodes.py", f"# {uuid.uuid4()}\n")
        flags = ["--comfyui-repo", str(comfyui), "--no-smoke"]
        began = time.monotonic()
        done = subprocess.run([*COMMAND, "docker", "build", *flags], env=ENVIRONMENT, capture_output=True, text=True)
        seconds, said = time.monotonic() - began, done.stdout + done.stderr
    if done.returncode or re.findall(r"Building the (\w+) image", said) != ["lane"]:
        sys.exit(f"That was not a build of the lane image alone:\n{said}")
    docker("rmi", re.findall(r"comfy-test/lane:\w+", said)[-1])
    return seconds
