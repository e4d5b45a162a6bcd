"""The work that no tester can avoid, in the product's own images and with no trick.

Two containers start, the pack's requirements are installed, ComfyUI boots, the frontend loads, and each workflow is
run and photographed.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

HERE = Path(__file__).resolve().parent
_CONFINED = ["--init", "--cap-drop=ALL", "--shm-size=16g", "--label=comfy-test.managed=true", "--entrypoint="]
_SERVE = (
    'cd /home/comfy/ComfyUI && cp -r "/tmp/$0" custom_nodes/ && . ../venv/bin/activate && '
    '/opt/comfy-test/venv/bin/uv pip install -r "/tmp/$0/requirements.txt" && exec python main.py --cpu'
)


class Floor(NamedTuple):
    seconds: float
    """Until the last photograph. Removing the containers is not counted."""
    server_log: str


def docker(*arguments: str | Path) -> str:
    return subprocess.check_output(["docker", *arguments], text=True, stderr=subprocess.STDOUT).strip()


def floor(pack: Path, provenance: dict[str, Any]) -> Floor:
    began, made = time.monotonic(), []
    try:
        made.append(lane := docker("create", *_CONFINED, provenance["image_id"], "bash", "-c", _SERVE, pack.name))
        docker("cp", pack, f"{lane}:/tmp")
        docker("start", lane)
        browse = ["/opt/comfy-test/venv/bin/python", "/tmp/benchmarks/floor_browser.py", "/tmp/workflows"]
        shared = f"--network=container:{lane}"
        made.append(sidecar := docker("create", *_CONFINED, shared, provenance["sidecar_image_id"], *browse))
        for folder in (HERE, pack / "workflows"):
            docker("cp", folder, f"{sidecar}:/tmp")
        ran = docker("start", "--attach", sidecar).split()
        if ran != sorted(file.stem for file in pack.glob("workflows/*.json")):
            sys.exit(f"The floor ran only {ran}.")
        return Floor(time.monotonic() - began, docker("logs", lane))
    finally:
        docker("rm", "--force", *made)
