"""The code that runs and logs the commands that build a native lane, and records ComfyUI's baseline."""

from __future__ import annotations

import json
import os
import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from comfy_test.comfyui.client import ComfyUIClient
from comfy_test.errors import BrokenError
from comfy_test.executors.native.tree import ProcessTree
from comfy_test.host.io.environment import uv_environment
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import stop_if_asked, stoppable
from comfy_test.host.launchers.native.machine import free_port
from comfy_test.host.settings.sources import Sources, setting, without_credentials
from comfy_test.model.workflow import Json
from comfy_test.outage import outage_line

UV = find_uv_bin()
_BOOT_SECONDS = 600


def python_in(venv: Path) -> Path:
    """Return the path of the Python in a virtual environment."""
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


class Commands:
    """A runner of build commands in one folder, which logs their output."""

    def __init__(self, folder: Path, sources: Sources, journal: Journal) -> None:
        self.folder, self._journal = folder, journal
        self.env = uv_environment(sources)
        self.record: list[str] = []
        """The commands and their output, in the format of an image's build.log."""

    def attempt(self, *command: str | Path, env: Mapping[str, str] | None = None) -> tuple[bool, list[str]]:
        """Run a command, and return whether it succeeded and its lines of output."""
        tree, lines = ProcessTree(command, self.folder, {**self.env, **(env or {})}), []
        assert tree.process.stdout is not None
        try:
            for raw in stoppable(iter(tree.process.stdout)):
                lines.append(raw.decode(errors="replace").rstrip())
                self._journal.log(lines[-1], "build")
            return tree.process.wait() == 0, lines
        finally:
            tree.end()

    def run(
        self, chapter: str, *command: str | Path, env: Mapping[str, str] | None = None, settings: Sequence[str] = ()
    ) -> list[str]:
        """Run a command and return its output. If it fails, raise BrokenError and name the sources in `settings`."""
        typed = f"$ {shlex.join([Path(command[0]).stem, *map(str, command[1:])])}"
        self._journal.log(typed, "build")
        succeeded, lines = self.attempt(*command, env=env)
        self.record += map(without_credentials, [f"## {chapter}", typed, *lines])
        if not succeeded:
            cause = outage_line("\n".join(lines)) or " | ".join(line.strip() for line in lines[-3:])[-600:]
            named = ["ca_bundle"] if "certificate" in cause.lower() else settings
            advice = f" Check {' and '.join(map(setting, named))}." if named else ""
            raise BrokenError(f"comfy-test can't {chapter}: {cause}.{advice}")
        return lines


def record_baseline(python: Path, comfyui: Path, file: Path, commands: Commands, journal: Journal) -> None:
    """Boot ComfyUI with no pack and record its nodes and scripts, as dockerfiles/baseline.py does in an image."""
    with free_port() as port, tempfile.TemporaryFile() as output:
        command: list[str | Path] = [python, "-s", "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(port)]
        server, api = ProcessTree(command, comfyui, commands.env, output), ComfyUIClient(f"http://127.0.0.1:{port}")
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
            f"of its own age: for a plain folder, check that {setting('comfyui_date')} is that folder's own date."
        )
    _, check = commands.attempt(UV, "pip", "check", "--python", python)
    file.write_text(json.dumps({"schema": 1, **seen, "pip_check": check}), "utf-8")


def _seen(api: ComfyUIClient) -> Json:
    python = python_of(api.get_system_stats())
    return {"nodes": sorted(api.get_object_info()), "scripts": api.get_scripts(), "python": python}


def python_of(system_stats: Json) -> str:
    """Return the Python version in ComfyUI's answer to /system_stats."""
    return str(system_stats.get("system", {}).get("python_version", "")).partition(" ")[0]
