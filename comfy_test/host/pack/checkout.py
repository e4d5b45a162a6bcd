"""A pack as a folder on the host: the user's own, or a clone."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from comfy_test.analysis.source import PackSource
from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.git import TOKEN_VARIABLES, Git, GitError
from comfy_test.host.pack.commit import differs_from_commit
from comfy_test.host.pack.files import MAX_BYTES, PackFiles, list_files
from comfy_test.host.pack.trust import Trust, public_url
from comfy_test.host.settings.sources import Sources, setting, without_credentials

_GITHUB = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+")
_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")


@dataclass(frozen=True)
class Checkout:
    """A pack's folder on the host, with its files and what git knows about it."""

    name: str
    root: Path
    files: PackFiles
    origin: str | None = None
    commit: str | None = None
    branch: str | None = None
    dirty: bool = False
    commit_time: int | None = None
    release: str | None = None
    """The pack as `id@version`, if its files are an archive from the Comfy Registry."""

    @cached_property
    def source(self) -> PackSource:
        """The pack's files, in the form that the static checks read."""
        return PackSource(self.root, self.files.paths)


def url_of(spec: str) -> str | None:
    """Return the URL for `owner/repo` or a git URL, or None for any other text."""
    if _URL.match(spec):
        return spec
    return f"https://github.com/{spec.removesuffix('.git')}.git" if _GITHUB.fullmatch(spec) else None


def name_in(url: str) -> str:
    """Return the repository's name at the end of a URL."""
    name = re.split(r"[/:\\]", url.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
    if not name.strip("."):
        raise ConfigError(f"{without_credentials(url)} doesn't end in a repository's name.")
    return name


def clone(
    url: str, into: Path, git: Git, ref: str | None, trust: Trust, named_by_user: bool, only_public: bool = False
) -> None:
    """Make a shallow clone with submodules. `ref` is a branch, a tag or a commit's SHA.

    The user's login is used only for a repository that the user has named or allowed. With `only_public`, the
    repository and its submodules must be on a public host.
    """
    url = public_url(url) if only_public else url
    shown, with_login = without_credentials(url), git
    git = git if named_by_user or trust.allows_login_for(url) else git.without_logins()
    into.mkdir(parents=True)
    with _explained(shown, f"Check the name{' and the branch' if ref else ''}", git is with_login):
        if ref and re.fullmatch(r"[0-9a-f]{40}", ref):
            git("init", "--quiet", cwd=into)
            git("remote", "add", "--", "origin", url, cwd=into)
            git("fetch", "--quiet", "--depth=1", "origin", ref, cwd=into)
            git("checkout", "--quiet", "FETCH_HEAD", cwd=into)
        elif ref and re.fullmatch(r"[0-9a-f]{7,39}", ref) and not git("ls-remote", "--", url, ref):
            git("clone", "--quiet", "--no-checkout", "--", url, into)  # Only the history can tell what a short SHA is.
            git("checkout", "--quiet", ref, "--", cwd=into)
        else:
            git("clone", "--quiet", "--depth=1", *([f"--branch={ref}"] if ref else []), "--", url, into)
    if (into / ".gitmodules").exists():
        advice = "Check its URL in .gitmodules, and that its commit is pushed"
        with _explained(f"A submodule of {shown}", advice, trust.everything):
            _clone_submodules(into, with_login, trust, only_public)


def _clone_submodules(folder: Path, git: Git, trust: Trust, only_public: bool) -> None:
    """Clone the submodules one at a time, because the pack names each of them and so each needs its own permission."""
    plain = git.without_logins()
    plain("submodule", "init", "--quiet", cwd=folder)  # This turns relative URLs into absolute ones.
    try:
        rows = plain("config", "--null", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$", cwd=folder)
    except GitError:  # The file names no submodule.
        return
    for key, _, path in (row.partition("\n") for row in rows.split("\0")[:-1]):
        if url := plain("config", "--default=", f"{key.removesuffix('.path')}.url", cwd=folder):
            if only_public:
                public_url(url)
            allowed = git if trust.allows_login_for(url) else plain
            allowed("submodule", "update", "--quiet", "--depth=1", "--", path, cwd=folder)
            inner = (folder / path).resolve()
            if folder.resolve() in inner.parents and (inner / ".gitmodules").exists():
                _clone_submodules(inner, git, trust, only_public)


@contextmanager
def _explained(what: str, advice: str, has_login: bool) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        if error.unreachable:
            raise BrokenError(
                f"{what} can't be cloned: {error}. Check the network and {setting('proxy')}, or name a local folder."
            ) from None
        private = f"a private repository on GitHub needs {TOKEN_VARIABLES[0]}"
        if not has_login:
            private = "a pack or a lock named it, so your login is used only with --allow-repo REPO or --trust"
        raise ConfigError(f"{what} can't be cloned: {error}. {advice}; {private}.") from None


def open_folder(folder: Path, git: Git, apart: Collection[Path] = (), max_bytes: int = MAX_BYTES) -> Checkout:
    """Return a pack's folder with its files, commit and origin. The folders in `apart` are left out."""
    root = folder.resolve()
    files = list_files(root, git, apart, max_bytes)
    origin = commit = branch = commit_time = None
    dirty = False
    # An untracked folder inside another repository, such as ComfyUI's own, has nothing to do with its commit.
    if files.tracked:
        with suppress(GitError):  # git fails if the repository has no commit yet.
            commit, branch = git.read("rev-parse", "HEAD", "--abbrev-ref", "HEAD", cwd=root).splitlines()
            branch = commit[:7] if branch == "HEAD" else branch
            dirty = True  # The pack counts as changed if the comparison fails.
            commit_time = int(git.read("rev-list", "--max-count=1", "--timestamp", "HEAD", cwd=root).split()[0])
            dirty = differs_from_commit(root, (m.name for m in files.members if m.content or m.link), git)
        if (root / ".git").exists():
            with suppress(GitError):  # git fails if there is no such remote.
                remote = git("config", "remote.origin.url", cwd=root)
                origin = without_credentials(remote) if remote.startswith(("https://", "http://")) else None
    return Checkout(root.name, root, files, origin, commit, branch, dirty, commit_time)


@contextmanager
def or_a_mistyped_folder(spec: str) -> Iterator[None]:
    """If the clone of `owner/repo` fails and `owner` is a local folder, add that the folder has no such entry."""
    try:
        yield
    except (BrokenError, ConfigError) as error:
        path = Path(spec)
        if not (_GITHUB.fullmatch(spec) and path.parent.is_dir()):
            raise
        near = get_close_matches(path.name, [entry.name for entry in path.parent.glob("*") if entry.is_dir()], 1)
        guess = f" Did you mean '{path.parent}/{near[0]}'?" if near else ""
        raise type(error)(f"There is no folder {spec}, so it was taken for a repository.{guess} {error}") from None


def require_a_pack(folder: Path) -> Path:
    """Return `folder`, or raise ConfigError if it is not a pack's own folder.

    A pack that only lacks its __init__.py is accepted, so that a run can report that fault.
    """
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder.")
    names = {path.name for path in folder.iterdir()}
    if names & {"__init__.py", "pyproject.toml"}:
        return folder
    # ComfyUI's custom_nodes has a loose Python file beside the packs.
    inner = (path.parent for path in folder.glob("*/__init__.py"))
    holds_packs = any((each / sign).exists() for each in inner for sign in ("pyproject.toml", "requirements.txt"))
    if holds_packs or not any(name.endswith(".py") for name in names):
        raise ConfigError(f"{folder.resolve()} is not a node pack: it has no __init__.py. Name the pack's own folder.")
    return folder


def open_local(folder: Path) -> Checkout:
    """Open a local pack with no size limit, for commands that only read it."""
    if not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder.")
    return open_folder(folder, Git(Sources()), max_bytes=sys.maxsize)
