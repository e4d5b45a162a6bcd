"""A Windows Python under Wine, while the runner itself stays on Linux."""

from __future__ import annotations

import subprocess
import uuid
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import psutil

from comfy_test.errors import BrokenError
from comfy_test.model.event import Source
from comfy_test.model.finding import Finding
from comfy_test.runner.child import Child
from comfy_test.runner.target import Target
from comfy_test.runner.targets.portable import PortableTarget
from comfy_test.runner.targets.wine_gaps import gap_behind
from comfy_test.runner.windows_paths import in_wine

_FAMILY = "COMFY_TEST_FAMILY"
_FOR_WINE_ITSELF = ("PATH", "PWD", "HOME", "TMPDIR", "WINEPREFIX", "XDG_RUNTIME_DIR")
_START_SECONDS = 300


class WineChild(Child):
    """Wine detaches each process from its parent, so a family is known by a variable that all of it inherits."""

    mark = ""

    def family(self) -> list[psutil.Process]:
        marked = psutil.process_iter(["environ"])
        return [each for each in marked if (each.info["environ"] or {}).get(_FAMILY) == self.mark]

    def _still_ours(self) -> list[psutil.Process]:
        return self.family()


class WineTarget(Target):
    is_windows = True
    _latest: Child | None = None

    @property
    def system(self) -> str:
        return f"{self.baseline['system']} on Linux, not Windows itself"

    def inside(self, path: str | Path) -> str:
        return in_wine(str(path))

    def _spawn(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], source: Source) -> Child:
        _start_wine()
        variables = {name: value if name in _FOR_WINE_ITSELF else self._if_a_path(value) for name, value in env.items()}
        variables |= {_FAMILY: uuid.uuid4().hex, "WINEPATH": ";".join(map(self.inside, self.program_folders))}
        words = ["wine", *map(self._if_a_path, command)]
        self._latest = child = WineChild(words, cwd, variables, self._events, source, takes_input=source == "server")
        child.mark = variables[_FAMILY]
        return child

    def gap_behind(self, found: Finding) -> str | None:
        return gap_behind(found, self._latest.lines if self._latest else ())

    def _if_a_path(self, text: str) -> str:
        is_one = text.startswith("/") and len(parts := Path(text).parts) > 2 and Path(*parts[:2]).is_dir()
        return self.inside(text) if is_one else text


class WinePortableTarget(WineTarget, PortableTarget):
    pass


@cache
def _start_wine() -> None:
    """Once, and apart: its server and services would else be the first child's family, and hold its pipes."""
    quiet = subprocess.DEVNULL
    run = partial(subprocess.run, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_START_SECONDS)
    try:
        run(["wineserver", "--persistent"], check=False)  # It refuses if one is running.
        run(["wine", "cmd", "/c", "exit"], check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise BrokenError(f"Wine does not start in this lane: {error} It needs an amd64 machine.") from None
