"""ComfyUI's commits between two versions. The user's own repository is never changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from comfy_test.errors import ConfigError
from comfy_test.host.images.comfyui import (
    ComfyUI,
    UnreachableError,
    at_commit,
    folder_of,
    is_repository,
    local_commit,
)
from comfy_test.host.io.files import short_digest
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import Sources, cache_folder, setting, without_credentials

_PER_CALL = 400
"""The number of commits in one git command, chosen to fit a Windows command line."""


@dataclass(frozen=True)
class Commit:
    """One commit of ComfyUI."""

    sha: str
    parents: tuple[str, ...]
    time: int
    subject: str
    requirements: str | None = None
    """The git object id of the commit's requirements.txt."""

    def __str__(self) -> str:
        return f"{self.sha} {self.subject}"


@dataclass(frozen=True)
class History:
    """The range of ComfyUI's commits that a search covers."""

    source: str
    """The repository's URL or folder, as shown to the user."""
    folder: Path
    good: Commit
    bad: Commit
    forks: tuple[Commit, ...]
    """The merge bases of the two ends, if `good` is not an ancestor of `bad`."""
    between: tuple[Commit, ...]
    """The commits that `bad` has and `good` lacks, each after its parents."""

    @property
    def commits(self) -> dict[str, Commit]:
        """Every commit that the search may test, by SHA."""
        return {commit.sha: commit for commit in (*self.forks, self.good, *self.between)}


def read_history(sources: Sources, good: str, bad: str, git: Git, say: Callable[[str], None]) -> History:
    """Return ComfyUI's commits between two refs. A remote repository is fetched first."""
    repo = sources.comfyui_repo or pins().comfyui_repo
    local = folder_of(repo)
    if local and not is_repository(local):
        raise ConfigError(
            f"{local} is a plain folder, so it has no history to search. "
            f"Set {setting('comfyui_repo')} to a git folder or URL."
        )
    source = str(local or without_credentials(repo))
    try:
        if local is None:
            say(f"Fetching ComfyUI's history from {source}")
        folder = local or _fetched(repo, (good, bad), git)
        return _history(source, folder, _resolved(source, folder, good, git), _resolved(source, folder, bad, git), git)
    except GitError as error:
        raise UnreachableError(repo, error) from None


def comfyui_at(commit: Commit, history: History, sources: Sources, git: Git) -> ComfyUI:
    """Return ComfyUI at one commit of the history.

    Commits with the same requirements.txt get the packages of the newest of them, so that they share an image.
    """
    own = at_commit(history.source, history.folder, commit.sha, sources, git)
    alike = [other for other in history.commits.values() if other.requirements == commit.requirements]
    newest = max(alike, key=lambda other: other.time)
    return replace(own, as_of=at_commit(history.source, history.folder, newest.sha, sources, git).as_of)


def _history(source: str, folder: Path, good: str, bad: str, git: Git) -> History:
    def commits(*selection: str) -> tuple[Commit, ...]:
        listed = git("rev-list", "--topo-order", "--reverse", "--format=%P%x00%ct%x00%s", *selection, "--", cwd=folder)
        records = re.findall(r"^commit (\w+)\n(.*)\0(\d+)\0(.*)$", listed, re.MULTILINE)
        blobs = _requirements([sha for sha, *_ in records], folder, git)
        return tuple(
            Commit(sha, tuple(parents.split()), int(time), subject, blobs.get(sha))
            for sha, parents, time, subject in records
        )

    if good == bad:
        raise ConfigError(f"--good and --bad are the same commit, {good[:8]}.")
    between = commits(bad, f"^{good}")
    if not between:
        raise ConfigError(f"--bad ({bad[:8]}) is an ancestor of --good ({good[:8]}). Are the two swapped?")
    cut = folder / git("rev-parse", "--git-path", "shallow", cwd=folder)
    if cut.exists() and {commit.sha for commit in between} & set(cut.read_text("ascii").split()):
        raise ConfigError(f"{source} is a shallow clone that lacks commits between the two. Run git fetch --unshallow.")
    try:
        forks = [sha for sha in git("merge-base", "--all", good, bad, cwd=folder).split() if sha != good]
    except GitError:
        raise ConfigError(f"--good ({good[:8]}) and --bad ({bad[:8]}) have no history in common.") from None
    first, *parted = (commits("--no-walk", sha)[0] for sha in (good, *forks))
    return History(source, folder, first, between[-1], tuple(parted), between)


def _requirements(commits: Sequence[str], folder: Path, git: Git) -> dict[str, str]:
    """Return the object id of each commit's requirements.txt. A range may be long, so git is asked in batches."""
    if not commits:
        return {}
    if len(commits) <= _PER_CALL:
        with suppress(GitError):  # git fails if one of the commits has no such file.
            blobs = git("rev-parse", *(f"{sha}:requirements.txt" for sha in commits), cwd=folder)
            return dict(zip(commits, blobs.split(), strict=True))
    if len(commits) == 1:
        return {}
    half = len(commits) // 2
    return _requirements(commits[:half], folder, git) | _requirements(commits[half:], folder, git)


def _resolved(source: str, folder: Path, ref: str, git: Git) -> str:
    try:
        return local_commit(folder, ref, git)
    except ConfigError:
        raise ConfigError(f"{source} has no ComfyUI version '{ref}'. Name a tag, a branch or a commit.") from None


def _fetched(url: str, refs: tuple[str, ...], git: Git) -> Path:
    """Fetch the remote's full history into the cache, and return that folder.

    It is separate from the shallow copy that other runs use, because their next fetch would truncate its history.
    """
    store = cache_folder() / "comfyui-history" / short_digest(url.encode())
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(store / "lock"):
        head = re.search(r"^(\w+)\tHEAD$", git("ls-remote", "--", url, "HEAD"), re.MULTILINE)
        git("init", "--quiet", "--bare", cwd=store)
        spec = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", *(["HEAD"] if head else [])]
        git("fetch", "--quiet", "--prune", "--update-shallow", "--", url, *spec, cwd=store)
        if head:
            git("update-ref", "--no-deref", "HEAD", head[1], cwd=store)
        for sha in (ref.lower() for ref in refs if re.fullmatch(r"[0-9a-fA-F]{40}", ref)):
            try:  # The commit may be on no branch, like that of a pull request.
                git("fetch", "--quiet", "--", url, f"{sha}:refs/kept/{sha}", cwd=store)
            except GitError as error:
                if error.unreachable:
                    raise
    return store
