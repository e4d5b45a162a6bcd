"""The folders of a run, as <logs>/<pack>-<YYYYMMDD-HHMM>/<branch>/<lane>/, and their protection from a full disk."""

from __future__ import annotations

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from comfy_test.errors import ConfigError

RESERVE = ".reserve"
_RESERVED_BYTES = 4 * 2**20


def claim_run_folder(logs: Path, pack: str, branch: str | None, now: datetime) -> Path:
    """Create a run's folder, and return the path for its lanes. Runs of the same minute get `-2`, `-3` and so on."""
    stem = f"{_one_name(pack.removeprefix('ComfyUI-') or pack)}-{now:%Y%m%d-%H%M}"
    try:
        logs.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            run = logs / (stem if number == 1 else f"{stem}-{number}")
            try:
                # The folder is private, because it has a copy of the pack with its uncommitted work.
                run.mkdir(mode=0o700)
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise ConfigError(
            f"The logs folder {logs} can't be written: {error.strerror}. Name another with --logs."
        ) from None
    return run / branch_folder_name(branch or "local")


def branch_folder_name(branch: str) -> str:
    """Return a branch's name as a single folder name, for a run and for a published site."""
    return re.sub(r"\s", "-", _one_name(branch))


def _one_name(text: str) -> str:
    return re.sub(r'[<>:"/\\|?*\x00-\x1f]|^\.+|\.+$', "-", text)


def is_full(error: BaseException) -> bool:
    """Return whether an error means that a disk or a quota is full."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def disk_full_message(error: Exception) -> str:
    """Return the message for a full disk."""
    return f"A disk of this machine is full ({error}). Free some, or name another with --logs or TMPDIR."


@contextmanager
def reserved_space(folder: Path) -> Iterator[None]:
    """Reserve some disk space within the block, so that the results can be written afterwards."""
    try:
        (folder / RESERVE).write_bytes(bytes(_RESERVED_BYTES))
        yield
    finally:
        (folder / RESERVE).unlink(missing_ok=True)


class WholeWrites(io.TextIOWrapper):
    """A new file in which each write is complete or undone, because half an event would corrupt those after it."""

    def __init__(self, file: Path) -> None:
        self._raw, self._size = file.open("wb", buffering=0), 0
        super().__init__(self._raw, encoding="utf-8")

    def write(self, text: str) -> int:
        """Write all of `text`, or restore the file's earlier size and raise the error."""
        rest = whole = text.encode(errors="replace")
        try:
            while rest:
                rest = rest[self._raw.write(rest) :]
        except BaseException:
            self._raw.truncate(self._raw.seek(self._size))
            raise
        self._size += len(whole)
        return len(text)
