"""The comparison of a folder's files with its commit.

`git status` is not used, because it runs the folder's filters and can be made to ignore changes.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from comfy_test.host.io.files import file_digest
from comfy_test.host.io.git import Git, GitError

_LINK, _SUBMODULE = "120000", "160000"
_LARGEST_TEXT = 64 * 2**20
_LARGEST_POINTER = 400


def differs_from_commit(root: Path, files: Iterable[str], git: Git) -> bool:
    """Return whether one of `files` is not in HEAD, or a file of HEAD is changed or missing on disk."""
    committed = _unchanged_files(root, git)
    return committed is None or not committed.issuperset(files)


def _unchanged_files(root: Path, git: Git) -> set[str] | None:
    """Return the commit's files under `root`, including those of submodules, or None if one differs on disk."""
    files = set()
    for row in git.read("ls-tree", "-r", "-l", "-z", "HEAD", cwd=root).split("\0")[:-1]:
        facts, _, name = row.partition("\t")
        mode, _, object_id, size = facts.split()
        if mode != _SUBMODULE:
            is_small = size.isdecimal() and int(size) < _LARGEST_POINTER  # git has no size for a blob that it lacks.
            if not _is_blob(root / name, object_id, mode, git if is_small else None):
                return None
            files.add(name)
        elif (root / name / ".git").exists():
            try:
                same_commit = git.read("rev-parse", "HEAD", cwd=root / name) == object_id
            except GitError:  # This is a copied submodule, whose .git file points to nothing.
                return None
            if not same_commit or (inner := _unchanged_files(root / name, git)) is None:
                return None
            files |= {f"{name}/{path}" for path in inner}
    return files


def _is_blob(file: Path, object_id: str, mode: str, git: Git | None) -> bool:
    """Return whether a file is a checkout of a blob. `git` is given if the blob is small enough for an LFS pointer."""

    def id_of(size: int, chunks: Iterable[bytes]) -> str:
        digest = hashlib.new("sha1" if len(object_id) == 40 else "sha256", b"blob %d\0" % size, usedforsecurity=False)
        for chunk in chunks:
            digest.update(chunk)
        return digest.hexdigest()

    if file.is_symlink():
        # A Path would normalise the target's spelling.
        target = os.fsencode(os.readlink(file).replace(os.sep, "/"))  # noqa: PTH115
        return mode == _LINK and id_of(len(target), [target]) == object_id
    if not file.is_file():
        return False
    size = file.stat().st_size
    with file.open("rb") as content:
        if id_of(size, iter(lambda: content.read(2**20), b"")) == object_id:
            return True
    if size < _LARGEST_TEXT and id_of(len(text := file.read_bytes().replace(b"\r\n", b"\n")), [text]) == object_id:
        return True  # git on Windows checks text out with CRLF.
    return git is not None and f"oid sha256:{file_digest(file)}\n" in git.read(
        "cat-file", "blob", object_id, cwd=file.parent
    )
