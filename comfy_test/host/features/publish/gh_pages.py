"""The gh-pages branch, and the remote repository that it belongs to.

A change is committed on the branch's tip and pushed without force. If the tip has moved, the change is made again.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import TOKEN_VARIABLES, Git, GitError
from comfy_test.host.pack.checkout import name_in, url_of
from comfy_test.host.settings.sources import without_credentials

REF = "refs/heads/gh-pages"
_MOST_RACES = 50
_MOST_REFUSALS = 3
"""The number of refused pushes to allow. Another push may hold the ref's lock before the tip is seen to move."""
_AUTHOR = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "comfy-test"), ("EMAIL", "comfy-test@localhost"))
}
# Links arrive as plain files, so that nothing is written through one.
_CONFIG = {"core.symlinks": "false", "core.hooksPath": "no-hooks", "gc.auto": "0", "maintenance.auto": "false"}
_LINK_MODE = "120000"

_T = TypeVar("_T")
_ON_GITHUB = re.compile(r"(?:\w+://|git@)github\.com[:/]([\w-]+)/([\w.-]+?)(?:\.git)?/?", re.IGNORECASE)


class Pages:
    """A shallow checkout of the gh-pages branch, in the folder `site`."""

    def __init__(self, remote: Remote, git: Git, scratch: Path) -> None:
        self._remote, self._git = remote, git
        self._tip: str | None = None
        self.site, store = scratch / "site", scratch / "git"
        self._variables = {"GIT_DIR": str(store), "GIT_WORK_TREE": str(self.site), **_AUTHOR}
        self.site.mkdir()
        self._run("init", "--quiet", "--template=")
        for key, value in _CONFIG.items():
            self._run("config", key, value)
        # Files are committed unchanged, whatever the user's or the site's attributes say about line ends and LFS.
        (store / "info").mkdir(exist_ok=True)
        (store / "info/attributes").write_bytes(b"* -text -filter -ident -working-tree-encoding\n")

    def fetch(self) -> bool:
        """Reset `site` to the branch's tip, or empty it if there is no branch. Return whether the tip has moved."""
        before = self._tip
        try:
            self._tip = None
            if self._run("ls-remote", "--", self._remote.url, REF):
                self._run("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._remote.url, REF)
                self._tip = self._run("rev-parse", "FETCH_HEAD")
        except GitError as error:
            advice = f"Check the name; a private repository on GitHub needs {TOKEN_VARIABLES[0]}."
            raise BrokenError(
                f"{self._remote} can't be read: {error}. {'Check the network.' if error.unreachable else advice}"
            ) from None
        self._run("read-tree", *(["--reset", "-u", self._tip] if self._tip else ["--empty"]))
        self._run("clean", "--quiet", "-ffdx")
        return self._tip != before

    def tips(self) -> dict[str, str]:
        """Return the newest commit of each of the repository's branches."""
        rows = (
            row.partition("\trefs/heads/")
            for row in self._run("ls-remote", "--heads", "--", self._remote.url).splitlines()
        )
        return {name: commit for commit, _, name in rows}

    def files_of(self, commit: str) -> str | None:
        """Return the id of a commit's tree, or None if it can't be fetched. Commits with the same files share it."""
        try:
            self._run("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._remote.url, commit)
            return self._run("rev-parse", "FETCH_HEAD^{tree}")
        except GitError as error:
            if error.unreachable:
                raise
            return None

    def change(self, edit: Callable[[Path], _T], message: str) -> tuple[_T, bool]:
        """Apply `edit` to the site and push it. Return the value from `edit`, and whether anything was pushed."""
        refusals = 0
        for _ in range(_MOST_RACES):
            done = edit(self.site)
            if (commit := self._commit(message)) is None:
                return done, False
            try:
                self._run("push", "--quiet", "--", self._remote.url, f"{commit}:{REF}")
            except GitError as error:
                refusals = 0 if self.fetch() else refusals + 1
                if refusals == _MOST_REFUSALS:
                    raise BrokenError(
                        f"gh-pages can't be pushed to {self._remote}: {error}. Check that the branch is not protected, "
                        f"and that {TOKEN_VARIABLES[0]} may write to it (in a workflow: `contents: write`)."
                    ) from None
            else:
                return done, True
        raise BrokenError(f"Others pushed to gh-pages first, {_MOST_RACES} times in a row. Publish again.")

    def _commit(self, message: str) -> str | None:
        # git would still record a link where a plain file has replaced one.
        for entry in self._run("ls-files", "--stage", "--modified", "-z").split("\0"):
            if entry.startswith(_LINK_MODE):
                self._run("update-index", "--force-remove", "--", entry.partition("\t")[2])
        # The add is forced, because a user's own ignore rules often name *.log and *.mp4.
        self._run("add", "--all", "--force")
        tree = self._run("write-tree")
        if self._tip and tree == self._run("rev-parse", f"{self._tip}^{{tree}}"):
            return None
        return self._run("commit-tree", "--no-gpg-sign", *(["-p", self._tip] if self._tip else []), "-m", message, tree)

    def _run(self, *arguments: str) -> str:
        return self._git.with_variables(self._variables, *arguments, cwd=self.site)


@contextmanager
def pages_of(remote: Remote, git: Git) -> Iterator[Pages]:
    """Yield a temporary checkout of the remote's gh-pages branch."""
    with scratch_folder() as scratch:
        try:
            pages = Pages(remote, git, scratch)
            pages.fetch()
            yield pages
        except (GitError, OSError) as error:
            raise BrokenError(f"The site can't be prepared in {scratch}: {error}.") from None


@dataclass(frozen=True)
class Remote:
    """The git repository that a site is published to."""

    url: str

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def name(self) -> str:
        """The repository's name, without its owner."""
        return name_in(self.url)

    @property
    def site_url(self) -> str | None:
        """The address of the site on GitHub Pages, or None if the repository is not on GitHub."""
        if not (match := _ON_GITHUB.fullmatch(str(self))):
            return None
        host = f"{match[1].lower()}.github.io"
        return f"https://{host}/" if match[2].lower() == host else f"https://{host}/{match[2]}/"


def remote_named(repo: str | None, git: Git) -> Remote:
    """Return the remote for `owner/repo`, a git URL or a folder. The default is the current folder's `origin`."""
    if repo is None:
        try:
            origin = git("config", "remote.origin.url")
            folder = Path(git("rev-parse", "--show-toplevel"), origin)
        except GitError:
            raise ConfigError("This folder has no git remote named origin. Name one with --repo owner/repo.") from None
        return Remote(str(folder.resolve()) if folder.is_dir() else origin)
    folder = Path(repo).expanduser()
    if (folder / ".git").exists() or (folder / "objects").is_dir():
        return Remote(str(folder.resolve()))
    if (url := url_of(repo)) is None:
        raise ConfigError(f"--repo '{repo}' is not an owner/repo on GitHub, a git URL or a repository's folder.")
    return Remote(url)
