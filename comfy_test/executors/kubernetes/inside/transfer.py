"""Runs in the pod for each exec, to transfer files or to start a command.

It sends frames, each after its length; then an empty frame; then the total size and the hash. It then waits for one
byte, because a runtime may drop the output that is in transit when a process ends, and still report exit code 0.
"""

import hashlib
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

ENDED = Path("/tmp/.ended")


class Frames:
    """A writer that sends data to standard output in frames, and keeps its size and hash."""

    def __init__(self) -> None:
        self.size, self.hash = 0, hashlib.sha256()

    def write(self, data: bytes) -> None:
        """Send data as one frame."""
        if data:
            self.size += len(data)
            self.hash.update(data)
            sys.stdout.buffer.write(len(data).to_bytes(4, "big") + data)

    def finish(self) -> None:
        """Send the empty frame, the size and the hash, and wait for the host to confirm."""
        sys.stdout.buffer.write(bytes(4) + self.size.to_bytes(8, "big") + self.hash.digest())
        sys.stdout.buffer.flush()
        sys.stdin.buffer.read(1)


def put(out: Any, folder: str, size: str, digest: str) -> None:
    """Unpack a tar archive from standard input if its hash is correct, and send back the hash of what arrived."""
    done, left, hashed = Path(f"/tmp/.put-{digest}"), int(size), hashlib.sha256()
    with tempfile.TemporaryFile() as spool:
        while left and (chunk := sys.stdin.buffer.read(min(left, 1 << 20))):
            left -= spool.write(chunk)
            hashed.update(chunk)
        if hashed.hexdigest() == digest and not done.exists():  # The answer to an earlier try may have been lost.
            spool.seek(0)
            with tarfile.open(fileobj=spool) as archive:
                archive.extraction_filter = lambda member, _: member
                archive.extractall(folder)
            done.touch()
    out.write(hashed.hexdigest().encode())


def get(out: Any, path: str) -> None:
    """Send a tar archive of the readable files at a path, or nothing if the path is missing."""

    def readable(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return member if member.issym() or os.access(Path(path).parent / member.name, os.R_OK) else None

    if os.path.lexists(path):
        with tarfile.open(fileobj=out, mode="w|", bufsize=1 << 18) as archive:
            archive.add(path, Path(path).name, filter=readable)


def files(out: Any, root: str, most: str) -> None:
    """Send a JSON list of the files under a folder. The listing stops soon after `most` files."""
    found: list[str] = []
    for folder, folders, names in os.walk(root, followlinks=True):
        real, above = Path(folder).resolve(), (parent.resolve() for parent in Path(folder).parents)
        if len(found) > int(most) or Path(folder).name == ".git" or real in above:
            folders.clear()
        else:
            found += [str(Path(folder, n).relative_to(root)) for n in names if Path(folder, n).is_file()]
    out.write(json.dumps(sorted(found)).encode())


def ending(out: Any) -> None:
    """Send init.py's record of how the container's command ended, or nothing if it is still running."""
    out.write(ENDED.read_bytes() if ENDED.exists() else b"")


if sys.argv[1] != "run":
    frames = Frames()
    globals()[sys.argv[1]](frames, *sys.argv[2:])
    frames.finish()
elif not ENDED.exists():
    os.execvp(sys.argv[2], sys.argv[2:])
