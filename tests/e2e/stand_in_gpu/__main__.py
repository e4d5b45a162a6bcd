"""comfy-test, on an engine that seems to have a GPU: as the real toolkit does, it answers a request with mounts.

Usage: python tests/e2e/stand_in_gpu ARGUMENT...
STAND_IN_FOLDER holds the built libnvidia-ml.so.1, and gets a line in requests.jsonl for each container.
"""

import json
import os
from pathlib import Path

from docker import APIClient
from docker.types import Mount

from comfy_test.cli.app import main

HERE, FOLDER = Path(__file__).resolve().parent, Path(os.environ["STAND_IN_FOLDER"])
FILES = {
    "/usr/bin/nvidia-smi": HERE / "nvidia-smi",
    "/usr/lib/libnvidia-ml.so.1": FOLDER / "libnvidia-ml.so.1",
    "/opt/stand-in/sitecustomize.py": HERE / "sitecustomize.py",
}
create = APIClient.create_container


def create_container(api, image, *arguments, host_config=None, **options):
    asked = host_config.pop("DeviceRequests", None) if host_config else None
    with (FOLDER / "requests.jsonl").open("a") as log:
        print(json.dumps({"name": options.get("name") or "", "asked": asked}), file=log)
    if asked:
        mounts = [Mount(inside, str(outside), "bind", read_only=True) for inside, outside in FILES.items()]
        host_config["Mounts"] = [*(host_config.get("Mounts") or ()), *mounts]
        # Without its part of torch, the lane is one to which the engine attached nothing that works.
        own = {} if os.environ.get("STAND_IN_NO_KERNELS") else {"PYTHONPATH": "/opt/stand-in"}
        options["environment"] = (options.get("environment") or {}) | own
    return create(api, image, *arguments, host_config=host_config, **options)


APIClient.create_container = create_container
main()
