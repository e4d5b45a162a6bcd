"""Boots ComfyUI with no pack and records what it has. An image whose ComfyUI doesn't boot is never made.

It also gathers the bytecode that the boot read into one file, which is far quicker to read than thousands.

Usage: python baseline.py COMFYUI_FOLDER OUTPUT_FILE
"""

import json
import os
import runpy
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from typing import Any

PORT = 8188
BOOT_SECONDS = 600
BUNDLE = Path("/home/comfy/.boot-bytecode.bin")
OPENED = Path("/tmp/opened")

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


def serve() -> None:
    """As `python main.py`, noting each file that it opens."""
    notes = os.open(OPENED, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str):
            os.write(notes, os.fsencode(arguments[0]) + b"\n")

    sys.addaudithook(note)
    sys.argv, sys.path[0] = ["main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(PORT)], str(Path.cwd())
    runpy.run_path(str(Path("main.py").resolve()), run_name="__main__")


def gather_bytecode() -> None:
    places = {}
    with BUNDLE.open("wb") as bundle:
        for file in map(Path, dict.fromkeys(os.fsdecode(OPENED.read_bytes()).splitlines())):
            content = file.read_bytes() if file.parent.name == "__pycache__" and file.is_file() else b""
            if content[4:8] == bytes(4):  # Only the kind that Python checks against its source.
                places[str(file)] = bundle.tell(), bundle.write(content)
    BUNDLE.with_suffix(".json").write_text(json.dumps({"schema": 1, "files": places}), "utf-8")
    OPENED.unlink()


def main(comfyui: str, output: str) -> None:
    with subprocess.Popen([sys.executable, __file__], cwd=comfyui) as server:
        try:
            wait_for(server)
            baseline = {"schema": 1, "nodes": sorted(get("object_info")), "scripts": get("extensions")}
        finally:
            server.kill()
    gather_bytecode()
    check = subprocess.run(["uv", "pip", "check", "--color=never"], capture_output=True, text=True, check=False)
    Path(output).write_text(json.dumps({**baseline, "pip_check": check.stderr.splitlines()}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else serve()
