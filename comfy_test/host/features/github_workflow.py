"""The workflow file of GitHub Actions that `init --github` writes."""

from __future__ import annotations

import json
import re
import zlib
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from urllib.parse import urlsplit
from urllib.request import url2pathname

from comfy_test.errors import ConfigError
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.pack.authoring import write_init_file
from comfy_test.host.settings.data import PACKAGE
from comfy_test.host.settings.sources import Sources

WORKFLOW_FILE = ".github/workflows/comfy-test.yml"
_REPOSITORY = r"[A-Za-z0-9][\w-]*/[\w.-]+?"
_ON_GITHUB = re.compile(rf".*[/@]github\.com[:/]({_REPOSITORY})(\.git)?/?", re.ASCII)


def write_github_workflow(root: Path, action: str | None, replace: bool) -> Path:
    """Write the workflow into a pack, and return its path. `action` is comfy-test's `owner/repo@ref`."""
    file, action = root / WORKFLOW_FILE, action or _own_action()
    if not action:
        raise ConfigError(
            "This comfy-test was not installed from GitHub, so the workflow can't name its repository. "
            "Name it with --action OWNER/comfy-test@REF."
        )
    if not re.fullmatch(rf"{_REPOSITORY}@\w[\w./-]*", action, re.ASCII):
        raise ConfigError(f"--action takes OWNER/REPO@REF, such as ann/comfy-test@main, not '{action}'.")
    # GitHub delays the scheduled runs that many repositories start in the same minute.
    minute = zlib.crc32(root.name.encode(errors="replace")) % 60
    text = Template(Path(__file__).with_suffix(".yml").read_text("utf-8")).substitute(action=action, minute=minute)
    return write_init_file(file, text, replace)


def _own_action() -> str | None:
    """Return the repository and the commit that this comfy-test was installed from, if that was on GitHub."""
    record = json.loads(distribution("comfy-test").read_text("direct_url.json") or "{}")
    url, commit = record.get("url", ""), record.get("vcs_info", {}).get("commit_id")
    clone = Path(url2pathname(urlsplit(url).path)) if url.startswith("file:") else PACKAGE.parent
    if not commit and (clone / ".git").exists():
        # GitHub may lack the local commits, so take the newest commit that the remote has too.
        with suppress(GitError):
            git = Git(Sources())
            url = git.read("config", "remote.origin.url", cwd=clone)
            commit = git.read("merge-base", "HEAD", "origin/HEAD", cwd=clone)
    return f"{found[1]}@{commit}" if commit and (found := _ON_GITHUB.fullmatch(url)) else None
