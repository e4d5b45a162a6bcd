"""Processes and folders that don't outlast comfy-test, even if it is killed."""

from __future__ import annotations

import logging
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

HERE = Path(__file__).parent


class Tree:
    """A command and all that it starts, under keeper.py."""

    def __init__(
        self,
        command: Sequence[str | Path],
        cwd: Path,
        env: Mapping[str, str],
        stdout: int | IO[bytes] = subprocess.PIPE,
        stderr: int = subprocess.STDOUT,
    ) -> None:
        self.process = _on_a_lifeline("reaper.py", command, cwd=cwd, env=env, stdout=stdout, stderr=stderr)

    def end(self) -> None:
        _let_go(self.process)


@contextmanager
def removed_afterwards(*folders: Path) -> Iterator[None]:
    janitor = _on_a_lifeline("janitor.py", folders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        _let_go(janitor)
        for folder in filter(Path.exists, folders):
            logging.getLogger(__name__).warning("%s could not be removed. Nothing needs it any more.", folder)


def _on_a_lifeline(program: str, arguments: Sequence[str | Path], **options: Any) -> subprocess.Popen[bytes]:
    """Out of the terminal's reach, so that Ctrl-C and a closed window end comfy-test first."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    command = [sys.executable, "-P", HERE / program, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **options)


def _let_go(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    process.stdin.close()
    process.wait()
