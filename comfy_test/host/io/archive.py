"""Tar archives, which are the only way in which files reach a container or a build."""

from __future__ import annotations

import io
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO


@dataclass(frozen=True)
class Member:
    """An entry of an archive: a file (`content` is bytes or a path), a link, or else a folder."""

    name: str
    content: bytes | Path | None = None
    link: str | None = None
    executable: bool = False
    owner: int = 0

    def under(self, folder: str, owner: int = 0) -> Member:
        """Return a copy of this entry inside `folder`, with that owner."""
        return Member(f"{folder}/{self.name}", self.content, self.link, self.executable, owner)


@contextmanager
def archive_of(members: Iterable[Member]) -> Iterator[IO[bytes]]:
    """Yield a tar file of the members. Only they decide owners and modes, so the host's system makes no difference."""
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w") as tar:
            folders = {"."}
            for member in members:
                for parent in map(str, reversed(PurePosixPath(member.name).parents)):
                    if parent not in folders:
                        folders.add(parent)
                        _add(tar, Member(parent, owner=member.owner))
                if member.content is None and member.link is None:
                    folders.add(member.name)
                _add(tar, member)
        file.seek(0)
        yield file


def _add(tar: tarfile.TarFile, member: Member) -> None:
    info = tarfile.TarInfo(member.name)
    info.uid = info.gid = member.owner
    info.mtime = int(time.time())
    info.mode = 0o755 if member.executable or member.content is None else 0o644
    if isinstance(member.content, Path):
        with member.content.open("rb") as content:
            info.size = member.content.stat().st_size
            tar.addfile(info, content)
    elif member.content is not None:
        info.size = len(member.content)
        tar.addfile(info, io.BytesIO(member.content))
    else:
        info.type = tarfile.DIRTYPE if member.link is None else tarfile.SYMTYPE
        info.linkname = member.link or ""
        tar.addfile(info)
