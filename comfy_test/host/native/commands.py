"""Runs the commands that make a lane on this machine, and logs them."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from comfy_test.errors import BrokenError
from comfy_test.executors.native.tree import Tree
from comfy_test.host.journal import Journal
from comfy_test.host.native.machine import plain_environment
from comfy_test.host.signals import stoppable
from comfy_test.host.sources import Sources, setting, without_credentials
from comfy_test.outage import outage_line

UV = find_uv_bin()
_OF_THE_USERS_UV = ("UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "UV_PYTHON_INSTALL_MIRROR")


def python_in(venv: Path) -> Path:
    return venv / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


class Commands:
    def __init__(self, folder: Path, sources: Sources, journal: Journal) -> None:
        self.folder, self._journal = folder, journal
        self.env = plain_environment(sources) | sources.proxy_environment()
        self.env |= {name: os.environ[name] for name in _OF_THE_USERS_UV if name in os.environ}
        self.env |= {"UV_NO_CONFIG": "1", "UV_COMPILE_BYTECODE": "1", "UV_HTTP_TIMEOUT": "300", "NO_COLOR": "1"}
        self.env |= {"UV_DEFAULT_INDEX": sources.package_index} if sources.package_index else {}
        self.record: list[str] = []
        """As an image's build.log."""

    def attempt(self, *command: str | Path, env: Mapping[str, str] | None = None) -> tuple[bool, list[str]]:
        """Whether it succeeded, and its lines."""
        tree, lines = Tree(command, self.folder, {**self.env, **(env or {})}), []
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
        """`settings` are the sources that it downloads from."""
        typed = f"$ {shlex.join([Path(command[0]).stem, *map(str, command[1:])])}"
        self._journal.log(typed, "build")
        succeeded, lines = self.attempt(*command, env=env)
        self.record += map(without_credentials, [f"## {chapter}", typed, *lines])
        if not succeeded:
            cause = outage_line("\n".join(lines)) or " | ".join(line.strip() for line in lines[-3:])[-600:]
            named = ["ca_bundle"] if "certificate" in cause.lower() else settings
            advice = f" Check {' and '.join(map(setting, named))}." * bool(named)
            raise BrokenError(f"comfy-test can't {chapter}: {cause}.{advice}")
        return lines
