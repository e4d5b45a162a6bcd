"""Boots ComfyUI with no pack and records what it has. An image whose ComfyUI doesn't boot is never made.

It also records what makes later boots quicker, for runner/probe/fast_boot.py and runner/server/read_ahead.py.

Usage: python baseline.py COMFYUI_FOLDER OUTPUT_FILE
"""

import json
import os
import pickle
import runpy
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

PORT = 8188
BOOT_SECONDS = 600
BUNDLE = Path("/home/comfy/.boot-bytecode.bin")
OPENED = Path("/tmp/opened")
CHUNK_BYTES = 2**17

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


def record_transformers_models() -> None:
    """Save what transformers finds in its models' sources, which it would read anew at each import."""
    with suppress(Exception):  # An older transformers has no such search. If it can't be imported, the boot says why.
        import_utils = import_module("transformers.utils.import_utils")
        package = Path(str(import_utils.__file__)).parents[1]
        stats = {str(file): file.stat() for file in package.rglob("*.py")}
        sources = {file: (stat.st_size, int(stat.st_mtime)) for file, stat in stats.items()}
        models = import_utils.create_import_structure_from_path(package / "models")
        BUNDLE.with_suffix(".pickle").write_bytes(pickle.dumps({"schema": 1, "sources": sources, "models": models}))


def used_chunks(pid: int) -> dict[str, list[int]]:
    """Return, for each shared library in the order of loading, the offsets of the chunks that a process has used."""
    used: dict[str, set[int]] = {}
    page = os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError), Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:  # gVisor has no such file.
        for line in reversed(Path(f"/proc/{pid}/maps").read_text("utf-8").splitlines()):
            addresses, _, offset, *_, file = line.split(maxsplit=5)
            if ".so" in file:
                start, end = (int(each, 16) // page for each in addresses.split("-"))
                entries = memoryview(os.pread(pagemap.fileno(), 8 * (end - start), 8 * start)).cast("Q")
                present = (int(offset, 16) + number * page for number, entry in enumerate(entries) if entry >> 63)
                used.setdefault(file, set()).update(each - each % CHUNK_BYTES for each in present)
    return {file: sorted(offsets) for file, offsets in used.items()}


def gather_bytecode(libraries: dict[str, list[int]]) -> None:
    """Copy the bytecode that the boot read into one file, and write an index of that file and of the libraries."""
    places = {}
    with BUNDLE.open("wb") as bundle:
        for file in map(Path, dict.fromkeys(os.fsdecode(OPENED.read_bytes()).splitlines())):
            content = file.read_bytes() if file.parent.name == "__pycache__" and file.is_file() else b""
            if content[4:8] == bytes(4):  # Only the kind that Python checks against its source.
                places[str(file)] = bundle.tell(), bundle.write(content)
    BUNDLE.with_suffix(".json").write_text(json.dumps({"schema": 1, "files": places, "libraries": libraries}), "utf-8")
    OPENED.unlink()


def main(comfyui: str, output: str) -> None:
    with subprocess.Popen([sys.executable, __file__], cwd=comfyui) as server:
        try:
            record_transformers_models()
            wait_for(server)
            libraries = used_chunks(server.pid)
            baseline = {"schema": 1, "nodes": sorted(get("object_info")), "scripts": get("extensions")}
        finally:
            server.kill()
    gather_bytecode(libraries)
    check = subprocess.run(["uv", "pip", "check", "--color=never"], capture_output=True, text=True, check=False)
    Path(output).write_text(json.dumps({**baseline, "pip_check": check.stderr.splitlines()}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else serve()
