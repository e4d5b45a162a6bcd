"""Boots ComfyUI with no pack and records what it has. An image whose ComfyUI doesn't boot is never made.

Usage: python baseline.py COMFYUI_FOLDER OUTPUT_FILE
"""

import json
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

PORT = 8188
BOOT_SECONDS = 600

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(route: str) -> Any:
    with _direct.open(f"http://127.0.0.1:{PORT}/{route}", timeout=120) as response:
        return json.load(response)


def wait_for(server: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + BOOT_SECONDS
    while time.monotonic() < deadline:
        try:
            get("system_stats")
            return
        except OSError:
            if server.poll() is not None:
                sys.exit(f"ComfyUI does not boot: it exited with code {server.returncode}")
            time.sleep(0.2)
    sys.exit(f"ComfyUI does not boot: no answer in {BOOT_SECONDS} s")


def main(comfyui: str, output: str) -> None:
    command = [sys.executable, "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(PORT)]
    with subprocess.Popen(command, cwd=comfyui) as server:
        try:
            wait_for(server)
            baseline = {"schema": 1, "nodes": sorted(get("object_info")), "scripts": get("extensions")}
        finally:
            server.kill()
    check = subprocess.run(["uv", "pip", "check", "--color=never"], capture_output=True, text=True, check=False)
    Path(output).write_text(json.dumps({**baseline, "pip_check": check.stderr.splitlines()}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
