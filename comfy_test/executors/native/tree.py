"""Processes and folders that are cleaned up when comfy-test ends, even if it is killed."""

from __future__ import annotations

import logging
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

HERE = Path(__file__).parent


class ProcessTree:
    """A command and all the processes that it starts, run under reaper.py."""

    def __init__(
        self,
        command: Sequence[str | Path],
        cwd: Path,
        env: Mapping[str, str],
        stdout: int | IO[bytes] = subprocess.PIPE,
        stderr: int = subprocess.STDOUT,
    ) -> None:
        self.process = _start_watchdog("reaper.py", command, cwd=cwd, env=env, stdout=stdout, stderr=stderr)

    def end(self) -> None:
        """Kill the command and all its descendants, and wait for them to end."""
        _close_and_wait(self.process)


@contextmanager
def removed_afterwards(*folders: Path) -> Iterator[None]:
    """Remove folders when the block ends, or when this process is killed."""
    janitor = _start_watchdog("janitor.py", folders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        _close_and_wait(janitor)
        for folder in filter(Path.exists, folders):
            logging.getLogger(__name__).warning("%s could not be removed. Nothing needs it any more.", folder)


def _start_watchdog(program: str, arguments: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Start a program that cleans up when its standard input, a pipe from this process, closes.

    It is detached from the terminal, so that Ctrl-C and a closed window end comfy-test first.
    """
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    command = [sys.executable, "-P", HERE / program, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def _close_and_wait(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()
    process.wait()
