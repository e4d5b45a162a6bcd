"""Boots a ComfyUI with no pack and records what it has, as dockerfiles/baseline.py does in an image."""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.errors import BrokenError
from comfy_test.executors.native.tree import Tree
from comfy_test.host.journal import Journal
from comfy_test.host.native.commands import UV, Commands
from comfy_test.host.native.machine import free_port
from comfy_test.host.signals import stop_if_asked
from comfy_test.host.sources import setting
from comfy_test.model.workflow import Json

_BOOT_SECONDS = 600


def record_baseline(python: Path, comfyui: Path, file: Path, commands: Commands, journal: Journal) -> None:
    with free_port() as port, tempfile.TemporaryFile() as output:
        command: list[str | Path] = [python, "-s", "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(port)]
        server, api = Tree(command, comfyui, commands.env, output), ComfyUIClient(f"http://127.0.0.1:{port}")
        try:
            deadline = time.monotonic() + _BOOT_SECONDS
            while not (up := api.health_check()) and server.process.poll() is None and time.monotonic() < deadline:
                stop_if_asked()
                time.sleep(0.2)
            seen = _seen(api) if up else None
        finally:
            server.end()
        output.seek(0)
        lines = output.read().decode(errors="replace").splitlines()
    for line in lines:
        journal.log(line, "build")
    if seen is None:
        raise BrokenError(
            f"ComfyUI itself doesn't boot here: {' | '.join(lines[-3:])[-600:]}. An older ComfyUI needs the packages "
            f"of its day: for a plain folder, check that {setting('comfyui_date')} is that folder's own date."
        )
    _, check = commands.attempt(UV, "pip", "check", "--python", python)
    file.write_text(json.dumps({"schema": 1, **seen, "pip_check": check}), "utf-8")


def _seen(api: ComfyUIClient) -> Json:
    python = python_of(api.get_system_stats())
    return {"nodes": sorted(api.get_object_info()), "scripts": api.get_scripts(), "python": python}


def python_of(system_stats: Json) -> str:
    return str(system_stats.get("system", {}).get("python_version", "")).partition(" ")[0]
