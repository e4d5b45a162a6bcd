"""The cache's shallow copy of a ComfyUI remote, which repairs itself. Callers must hold the lock in its folder."""

from __future__ import annotations

import shutil
import stat
from pathlib import Path

from pydantic import BaseModel

from comfy_test.host.io.files import read_note
from comfy_test.host.io.git import Git, GitError


class _Resolved(BaseModel):
    refs: dict[str, tuple[str, float]]


def known_refs(notes: Path, ref: str, git: Git) -> dict[str, tuple[str, float]]:
    """Return each ref's commit and the time of its last check. `ref` is left out if its commit is incomplete."""
    known = note.refs if (note := read_note(notes, _Resolved)) else {}
    if ref in known and not _has_whole(notes.parent, known[ref][0], git):
        del known[ref]
    return known


def fetch_into(store: Path, url: str, spec: str, git: Git) -> str:
    """Fetch a ref and return its commit. A damaged store is emptied, and the ref is fetched again."""
    try:
        if _has_whole(store, commit := _fetch(store, url, spec, git), git):
            return commit
    except GitError as error:
        if error.unreachable or (_succeeds(store, git, "fsck", "--no-dangling") and not any(store.rglob("*.lock"))):
            raise
    for path in store.iterdir():
        if path.is_dir():
            for file in path.rglob("*"):
                file.chmod(stat.S_IRWXU)  # git's objects are read-only, and Windows can't remove read-only files.
            shutil.rmtree(path)
        elif path.name != "lock":
            path.unlink()
    return _fetch(store, url, spec, git)


def _fetch(store: Path, url: str, spec: str, git: Git) -> str:
    git("init", "--quiet", "--bare", cwd=store)
    git("--git-dir=.", "fetch", "--quiet", "--depth=1", "--", url, spec, cwd=store)
    commit = git("--git-dir=.", "rev-parse", "FETCH_HEAD^{commit}", cwd=store)
    git("--git-dir=.", "update-ref", f"refs/kept/{commit}", commit, cwd=store)
    return commit


def _has_whole(store: Path, commit: str, git: Git) -> bool:
    return _succeeds(store, git, "rev-list", "--quiet", "--objects", "--max-count=1", "--end-of-options", commit)


def _succeeds(store: Path, git: Git, *arguments: str) -> bool:
    try:
        git("--git-dir=.", *arguments, cwd=store)  # Without that option, git would look in the folders above.
    except GitError:
        return False
    return True
