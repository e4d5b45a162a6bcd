"""Finds an earlier release in a pack's own repository, and checks it out."""

from __future__ import annotations

import re
import shutil
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import list_files

_RELEASE_TAG = re.compile(r"(?:v\.?|release[-/_]v?|version[-/_]?)?(\d{1,12}(?:\.\d{1,12})+)", re.IGNORECASE)


def last_release_tag(pack: Checkout, git: Git) -> str | None:
    """Return the highest release tag, such as `v1.2.0`, in the pack's history, or None.

    A tag on the commit under test counts only if the pack has uncommitted changes.
    """
    # If the pack is only a subfolder of a repository, that repository's tags are not the pack's releases.
    if not (pack.commit and (pack.root / ".git").exists()):
        return None
    with suppress(GitError):
        tags = git.read("tag", "--merged", "HEAD", *(() if pack.dirty else ("--no-contains", "HEAD")), cwd=pack.root)
        releases = filter(None, map(_RELEASE_TAG.fullmatch, tags.splitlines()))
        versions = {match[0]: tuple(map(int, match[1].split("."))) for match in releases}
        return max(versions, key=versions.__getitem__, default=None)
    return None


def commit_of(ref: str, pack: Checkout, git: Git) -> str:
    """Return the commit that a tag, a branch or a revision names. Raise ConfigError if the repository lacks it."""
    if not pack.commit:
        raise ConfigError(f"--since needs the pack's history, and {pack.root} has no commit in a git repository.")
    try:
        return git.read("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}", cwd=pack.root)
    except GitError:
        near = get_close_matches(ref, git.read("tag", cwd=pack.root).splitlines(), 1)
        advice = f"Did you mean '{near[0]}'?" if near else "A shallow clone needs `git fetch --tags --unshallow` first."
        raise ConfigError(f"--since names '{ref}', which is no tag, branch or commit of the pack. {advice}") from None


def check_out(ref: str, pack: Checkout, into: Path, git: Git, max_bytes: int) -> Checkout:
    """Check out the pack at an earlier commit, into a new folder. Submodules are copied in their current state."""
    commit = commit_of(ref, pack, git)
    top = Path(git.read("rev-parse", "--show-toplevel", cwd=pack.root)).resolve()
    into.mkdir(parents=True)
    try:
        # Use a new repository, so that the pack's index is not changed, and its git hooks and filters don't run.
        git("init", "--quiet", "--template=", cwd=into)
        git("fetch", "--quiet", "--depth=1", top.as_uri(), commit, cwd=into)
        git.with_variables({"GIT_LFS_SKIP_SMUDGE": "1"}, "checkout", "--quiet", commit, cwd=into)
    except GitError as error:
        raise BrokenError(f"{ref} can't be checked out for the level `upgrade`: {error}.") from None
    root = (into / pack.root.relative_to(top)).resolve()
    if not root.is_relative_to(into.resolve()) or not root.is_dir():
        raise ConfigError(f"--since names '{ref}', which does not have the pack's folder.")
    for path in pack.files.submodules:
        if (root / path).is_dir() and (root / path).resolve() == root / path:
            hidden = shutil.ignore_patterns(".git")
            shutil.copytree(pack.root / path, root / path, symlinks=True, ignore=hidden, dirs_exist_ok=True)
    return as_earlier(Checkout("", root, list_files(root, git, max_bytes=max_bytes), pack.origin, commit), pack)


def as_earlier(release: Checkout, pack: Checkout) -> Checkout:
    """Return the release renamed to `<pack>.earlier`, so that a lane can hold it beside the pack."""
    return replace(release, name=f"{pack.name}.earlier")
