"""The targets for a Windows Python under Wine, while the runner itself stays on Linux.

This module also recognises failures that come from what Wine lacks and Windows has, which say nothing about the pack.
"""

from __future__ import annotations

import re
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import psutil

from comfy_test.errors import BrokenError
from comfy_test.model.event import Source
from comfy_test.model.finding import Finding
from comfy_test.runner.process.child import Child, spawn
from comfy_test.runner.process.windows_paths import in_wine
from comfy_test.runner.targets.base import Target
from comfy_test.runner.targets.portable import PortableTarget

_MARKER_VARIABLE = "COMFY_TEST_FAMILY"
_FOR_WINE_ITSELF = ("PATH", "PWD", "HOME", "TMPDIR", "WINEPREFIX", "XDG_RUNTIME_DIR")
_START_SECONDS = 300
_UNIMPLEMENTED = re.compile(r"[Uu]nimplemented function ([\w.-]+)")
_NOT_IMPLEMENTED = re.compile(r"\[WinError (?:120|-2147467263|-2147483392)\][^\n]*")
_NO_EXPORT = re.compile(r"AttributeError: function '(\w+)' not found")
_ENDINGS = ("native-crash", "server-exited", "install-script-failed", "requirements-failed")
_LOAD_FAILED = re.compile(r"DLL load failed|WinError 12[67]|Could not find module")
_NO_LIBRARY = re.compile(r"Library (\S+\.dll) \(which is needed by|Could not find module '([\w.-]+)'", re.IGNORECASE)
_WINDOWS_LIBRARY = re.compile(r"(?:api-ms-|ext-ms-|windows\.|mf|d3d|dx|directml|winml|mscoree)[\w.-]*", re.IGNORECASE)
"""The libraries that come with Windows. A CUDA or vendor library is absent from a clean Windows too."""
_NO_GIT = re.compile(r"Cannot find command 'git'|Bad git executable|Git executable not found")
_NO_PROGRAM = re.compile(r"Can't recognize '(git|curl|tar|ssh)\b")
_STARTS_A_PROGRAM = re.compile(r"""["'](git|curl|tar|ssh)(?:\.exe)?["' ]""")


class WineChild(Child):
    """A child process under Wine.

    Wine detaches each process from its parent, so the descendants are found by an environment variable that they
    inherit.
    """

    mark = ""

    def process_tree(self) -> list[psutil.Process]:
        """Return all processes whose environment has this child's marker."""
        marked = psutil.process_iter(["environ"])
        return [each for each in marked if (each.info["environ"] or {}).get(_MARKER_VARIABLE) == self.mark]

    def _processes_to_kill(self) -> list[psutil.Process]:
        return self.process_tree()


class WineTarget(Target):
    """A Windows Python that runs under Wine, with paths translated in commands and in variables."""

    is_windows = True
    _latest: Child | None = None

    @property
    def system(self) -> str:
        """The version of Wine, with a reminder that this is not real Windows."""
        return f"{self.baseline['system']} on Linux, not Windows itself"

    def inside(self, path: str | Path) -> str:
        """Return a path of the lane in the form that a program under Wine uses."""
        return in_wine(str(path))

    def _spawn(self, command: Sequence[str], cwd: Path, env: Mapping[str, str], source: Source, stdin: int) -> Child:
        _start_wine()
        variables = {name: value if name in _FOR_WINE_ITSELF else self._if_a_path(value) for name, value in env.items()}
        variables |= {_MARKER_VARIABLE: uuid.uuid4().hex, "WINEPATH": ";".join(map(self.inside, self.program_folders))}
        words = ["wine", *map(self._if_a_path, command)]
        self._latest = child = WineChild(spawn(words, cwd, variables, stdin), self._events, source)
        child.mark = variables[_MARKER_VARIABLE]
        return child

    def limitation_behind(self, found: Finding) -> str | None:
        """Return what Wine lacks, if the finding or the latest process's output shows that as the cause."""
        return limitation_behind(found, self._latest.lines if self._latest else ())

    def _if_a_path(self, text: str) -> str:
        is_one = text.startswith("/") and len(parts := Path(text).parts) > 2 and Path(*parts[:2]).is_dir()
        return self.inside(text) if is_one else text


class WinePortableTarget(WineTarget, PortableTarget):
    """The Python of the portable bundle, run under Wine."""


@cache
def _start_wine() -> None:
    """Start Wine's server and services once, so that they don't belong to the first child and hold its pipes."""
    quiet = subprocess.DEVNULL
    run = partial(subprocess.run, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_START_SECONDS)
    try:
        run(["wineserver", "--persistent"], check=False)  # This fails if a server is running already.
        run(["wine", "cmd", "/c", "exit"], check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise BrokenError(f"Wine does not start in this lane: {error} It needs an amd64 machine.") from None


def limitation_behind(found: Finding, output: Sequence[str]) -> str | None:
    """Return what Wine lacks, if that caused a finding. `output` comes from the process that failed."""
    evidence, printed = f"{found.message}\n{found.detail or ''}", "\n".join(output)
    ended = found.code in _ENDINGS
    if (match := _UNIMPLEMENTED.search(printed)) and (
        ended or "0x80000100" in evidence or _LOAD_FAILED.search(evidence)
    ):
        return f"Wine does not implement {match[1]}"
    if match := _NOT_IMPLEMENTED.search(evidence):
        return f"Wine does not implement a call ({match[0].strip()})"
    if (match := _NO_EXPORT.search(evidence)) and "windll" in printed.lower():
        return f"Wine has no function {match[1]}, which Windows may have"
    if _LOAD_FAILED.search(evidence):
        for name in map("".join, _NO_LIBRARY.findall(f"{evidence}\n{printed}")):
            if _WINDOWS_LIBRARY.fullmatch(name):
                return f"Wine lacks {name}, which Windows has"
    if _NO_GIT.search(evidence):
        return "this Wine has no git"
    if ended and (match := _NO_PROGRAM.search(printed)):
        return f"this Wine has no {match[1]}"
    if "[WinError 2]" in evidence and "_execute_child" in evidence and (match := _STARTS_A_PROGRAM.search(printed)):
        return f"this Wine has no {match[1]}"
    return None
