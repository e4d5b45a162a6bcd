"""Which repository a site belongs to."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.git import Git, GitError
from comfy_test.host.pack.checkout import name_in, url_of
from comfy_test.host.sources import without_credentials

_ON_GITHUB = re.compile(r"(?:\w+://|git@)github\.com[:/]([\w-]+)/([\w.-]+?)(?:\.git)?/?", re.IGNORECASE)


@dataclass(frozen=True)
class Remote:
    url: str

    def __str__(self) -> str:
        return without_credentials(self.url)

    @property
    def name(self) -> str:
        return name_in(self.url)

    @property
    def site_url(self) -> str | None:
        if not (match := _ON_GITHUB.fullmatch(str(self))):
            return None
        host = f"{match[1].lower()}.github.io"
        return f"https://{host}/" if match[2].lower() == host else f"https://{host}/{match[2]}/"


def remote_named(repo: str | None, git: Git) -> Remote:
    """`owner/repo`, a git URL or a repository's folder. By default, the current folder's `origin`."""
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
