"""The names of a remote pack: a repository with an optional `@ref`, or the Comfy Registry's `id@version`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import Checkout, clone, name_in, open_folder, url_of
from comfy_test.host.pack.comfy_registry import ID, LATEST, VERSION, download
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.trust import Trust
from comfy_test.host.settings.sources import Sources

FORMS = "a folder, an owner/repo on GitHub, a git URL or the Comfy Registry's id@version"
_AT_A_REF = re.compile(r"(?P<repo>.*[^/]/[^/@]+)@(?P<ref>[^@:\s]+)")
_RELEASE = re.compile(rf"({ID})@v?({VERSION}|{LATEST})", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class RemotePack:
    """A pack in a git repository or in the Comfy Registry."""

    source: str
    """The repository's URL, or the pack's id in the Registry."""
    ref: str | None = None
    """A branch, a tag or a commit; or a version in the Registry."""
    in_registry: bool = False

    @property
    def name(self) -> str:
        """The name of the pack's folder."""
        return name_in(self.source)

    def at(self, ref: str | None) -> RemotePack:
        """Return the pack at `ref`, unless its own name has one."""
        return replace(self, ref=self.ref or ref)

    def fetch(
        self,
        into: Path,
        git: Git,
        sources: Sources,
        trust: Trust,
        max_bytes: int,
        named_by_user: bool,
        only_public: bool = False,
    ) -> Checkout:
        """Clone or download the pack into a new folder, and open it."""
        if not self.in_registry:
            clone(self.source, into, git, self.ref, trust, named_by_user, only_public)
            return open_folder(into, git, max_bytes=max_bytes)
        version = download(self.source, self.ref or LATEST, into, sources, max_bytes)
        # Users get every file of the archive, whatever its .gitignore says.
        files = list_files(root := into.resolve(), git, max_bytes=max_bytes, forced=("",))
        return Checkout(root.name, root, files, branch=version, release=f"{self.source}@{version}")


def remote_of(spec: str) -> RemotePack | None:
    """Return the remote pack that a text names, or None if the text has no such form."""
    if release := _RELEASE.fullmatch(spec):
        return RemotePack(release[1], release[2].lower(), in_registry=True)
    if (at := _AT_A_REF.fullmatch(spec)) and (url := url_of(at["repo"])):
        ref = at["ref"]
        return RemotePack(url, ref.lower() if re.fullmatch(r"[0-9A-F]{7,40}", ref) else ref)
    return RemotePack(url) if (url := url_of(spec)) else None
