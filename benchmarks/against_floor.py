"""Times `comfy-test docker run` on the example pack against the floor, in turns. Usage: against_floor.py [ROUNDS]

The floor is the work that no tester can avoid, in the same images: two containers start, the pack's requirements are
installed, ComfyUI boots, the frontend loads, and each workflow is run and photographed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACK = HERE.parent / "examples/ComfyUI-Swatches"
CONFINED = ["--init", "--cap-drop=ALL", "--shm-size=16g", "--label=comfy-test.managed=true", "--entrypoint="]
SERVE = (
    f"cd /home/comfy/ComfyUI && cp -r /tmp/{PACK.name} custom_nodes/ && . ../venv/bin/activate && "
    f"/opt/comfy-test/venv/bin/uv pip install -r /tmp/{PACK.name}/requirements.txt && exec python main.py --cpu"
)


def docker(*arguments: str | Path) -> str:
    return subprocess.check_output(["docker", *arguments], text=True).strip()


def product() -> tuple[float, dict[str, str]]:
    """From the command's start to its exit, so with the report and the install video."""
    with tempfile.TemporaryDirectory() as logs:
        command = [sys.executable, "-m", "comfy_test", "docker", "run", str(PACK), "--json", "--logs", logs]
        began = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        return time.monotonic() - began, json.loads(done.stdout)[0]["provenance"]


def floor(provenance: dict[str, str]) -> float:
    """Until the last photograph. Removing the containers is not counted."""
    began, made = time.monotonic(), []
    try:
        made.append(lane := docker("create", *CONFINED, provenance["image_id"], "bash", "-c", SERVE))
        docker("cp", PACK, f"{lane}:/tmp")
        docker("start", lane)
        browse = ["/opt/comfy-test/venv/bin/python", "/tmp/benchmarks/floor_browser.py", "/tmp/example_workflows"]
        shared = f"--network=container:{lane}"
        made.append(sidecar := docker("create", *CONFINED, shared, provenance["sidecar_image_id"], *browse))
        for folder in (HERE, PACK / "example_workflows"):
            docker("cp", folder, f"{sidecar}:/tmp")
        ran = docker("start", "--attach", sidecar).split()
        if ran != sorted(file.stem for file in PACK.glob("example_workflows/*.json")):
            sys.exit(f"The floor ran only {ran}.")
        return time.monotonic() - began
    finally:
        docker("rm", "--force", *made)


def main(rounds: int) -> None:
    _, provenance = product()  # Builds what is missing, and warms the disk cache.
    times: dict[str, list[float]] = {"floor": [], "comfy-test": []}
    for _ in range(rounds):
        times["floor"].append(floor(provenance))
        times["comfy-test"].append(product()[0])
    print(f"{os.cpu_count()} cores, {rounds} rounds")
    for name, seconds in times.items():
        print(f"{name:11} median {statistics.median(seconds):5.1f} s  ({min(seconds):.1f} to {max(seconds):.1f})")
    print(f"ratio       {statistics.median(times['comfy-test']) / statistics.median(times['floor']):.2f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5)
