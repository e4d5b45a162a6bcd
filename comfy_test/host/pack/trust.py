"""The rule for what an untrusted pack or lock may do on this machine without the user's permission.

It gets no git login, none of its code runs outside a container, and it chooses no source. A cloned pack, a peer pack's
submodules and every lock are untrusted. `--trust` allows all three things; `--allow-repo` allows the login for one
repository.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.io.files import short_digest
from comfy_test.host.settings.env import in_ci
from comfy_test.host.settings.sources import BOOTSTRAP, PACKAGE_INDEX, Sources, cache_folder, setting
from comfy_test.model.secrets import without_credentials

LOCKED_SOURCES = ("base_image", "debian_mirror", "torch_index", "package_index", "conda_channel")
PUBLIC_HOSTS = ("github.com", "gitlab.com", "codeberg.org", "bitbucket.org", "gitee.com")
_REPOSITORY = re.compile(
    r"(?:https?://(?:www\.)?(?=[\w.]+/)|git@(?=[\w.]+:))([\w.]+)[/:]"
    r"(\w[\w.-]*/\w[\w.-]*?)(?:\.git)?(?:/|/(?:tree|blob)/\S*)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Trust:
    """The permissions that the user has given with --trust and --allow-repo."""

    everything: bool = False
    repositories: tuple[str, ...] = ()
    """The repositories that are cloned with the user's login, even if an untrusted pack or lock names them."""

    def allows_login_for(self, url: str) -> bool:
        """Return whether the user's git login may be used for a repository that a pack or a lock names."""
        return self.everything or repository_key(url) in map(repository_key, self.repositories)

    def allows_source(self, source: str) -> bool:
        """Return whether a lock may choose a source. It may if this user has chosen that source before."""
        return self.everything or source in (BOOTSTRAP, PACKAGE_INDEX) or _record_of(source).exists()

    def require_sources(self, chosen_by_lock: Mapping[str, str]) -> None:
        """Raise ConfigError if a lock chooses a source that it may not choose."""
        for name, source in chosen_by_lock.items():
            if not self.allows_source(source):
                raise ConfigError(
                    f"The lock would set {setting(name)} to {source}, which you have not used on this machine. "
                    "Set that option yourself, or pass --trust if you trust the lock."
                )

    def require_for_running(self, names: Iterable[str]) -> None:
        """Ask the user before cloned code runs outside a container, and raise ConfigError without a yes.

        Nothing is asked in CI, because the job's author has named the code.
        """
        if self.everything or in_ci() or not (code := " and ".join(names)):
            return
        danger = f"The code of {code} would run outside a container, with all your files and keys."
        if sys.stdin.isatty() and sys.stderr.isatty():
            print(f"{danger} Run it? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() in ("y", "yes"):
                return
        raise ConfigError(f"{danger} Use `comfy-test docker run`, or pass --trust.")


def remember_own(sources: Sources) -> None:
    """Record the sources that the user has set, so that a lock of their own run may name them again."""
    for source in filter(None, (getattr(sources, name) for name in (*LOCKED_SOURCES, "comfyui_repo"))):
        for spelling in {source, str(Path(source).expanduser().resolve())}:
            (record := _record_of(spelling)).parent.mkdir(exist_ok=True)
            record.touch()


def repository_key(name: str) -> str:
    """Return the same text for each spelling of a repository: `owner/repo`, or its HTTPS or SSH address."""
    name = without_credentials(name.strip()).lower().rstrip("/").removesuffix(".git")
    if re.fullmatch(r"\w[\w-]*/[\w.-]+", name):
        return f"github.com/{name}"
    return re.sub(r"^\w+://", "", re.sub(r"^[\w.-]+@([\w.-]+):", r"\1/", name))


def public_url(address: str) -> str:
    """Return the HTTPS URL of a repository on a public host. Raise ConfigError for any other address."""
    if (found := _REPOSITORY.fullmatch(address.strip())) and (host := found[1].lower()) in PUBLIC_HOSTS:
        return f"https://{host}/{found[2]}.git"
    raise ConfigError(f"{without_credentials(address):.200} is not a repository on one of {', '.join(PUBLIC_HOSTS)}.")


def _record_of(source: str) -> Path:
    return cache_folder() / "own-sources" / short_digest(without_credentials(source).encode(errors="surrogateescape"))
