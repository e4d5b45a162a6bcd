"""Parses a site's address, and manages the folder that holds the site's locks and its ledger."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from filelock import BaseFileLock, FileLock, Timeout

from comfy_test.errors import ConfigError
from comfy_test.host.settings.env import home
from comfy_test.scenarios.model.run import LANE
from comfy_test.scenarios.store.disk import slug, write_whole
from comfy_test.scenarios.store.runs import RunFolder

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_POLL_SECONDS = 0.2


def site_named(text: str) -> str:
    """Normalize a site to `lane` or to a URL that ends in a slash. Raise ConfigError if it is neither."""
    if (text := text.strip()).lower() == LANE:
        return LANE
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.netloc:
            return urlunsplit((parts.scheme, parts.netloc, parts.path.rstrip("/") + "/", "", ""))
    raise ConfigError(f"The site '{text}' is neither `lane` nor an address such as http://127.0.0.1:8188/.")


def sites_folder() -> Path:
    """Return the folder that holds a subfolder for each site.

    It is outside the logs folder, because it records where the user's data is, whichever logs folder a run uses.
    """
    return home() / "scenario-sites"


class SiteFolder:
    """The folder that holds one site's locks, its ledger and the list of its runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.library_lock = FileLock(path / "hands.lock")
        """Held by whoever may change the library now: a run that is not paused, or a task."""
        self._run_lock = FileLock(path / "turn.lock")

    @classmethod
    def of(cls, address: str) -> SiteFolder:
        """Return the folder of the site at a URL. All names of the loopback count as the same host."""
        parts = urlsplit(address)
        host = "localhost" if parts.hostname in _LOOPBACK else parts.hostname
        name = f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}{parts.path}"
        return cls(sites_folder() / f"{slug(name)}-{hashlib.sha256(name.encode()).hexdigest()[:8]}")

    @contextmanager
    def reserved_for(self, run: RunFolder, waiting: Callable[[str], None]) -> Iterator[None]:
        """Wait until no other run uses the site, and reserve it for this run during the block.

        The system releases the lock if its holder dies.
        """
        wait_for(
            self._run_lock, lambda: waiting(f"Waiting for the run {self._last_holder()}, which is using this site")
        )
        try:
            write_whole(self.path / "runs" / run.id, str(run.path).encode())
            write_whole(self.path / "holder", run.id.encode())
            yield
        finally:
            self._run_lock.release()

    def runs(self) -> list[RunFolder]:
        """Return the runs that have used the site and whose folders still exist."""
        folders = (Path(file.read_text("utf-8")) for file in sorted(self.path.glob("runs/[!.]*")))
        return [RunFolder(folder) for folder in folders if (folder / "run.json").exists()]

    def _last_holder(self) -> str:
        with suppress(FileNotFoundError):
            return (self.path / "holder").read_text("utf-8")
        return "that is starting"


def wait_for(lock: BaseFileLock, waiting: Callable[[], None]) -> None:
    """Acquire a lock, and call `waiting` regularly until it is free."""
    while True:
        try:
            lock.acquire(timeout=_POLL_SECONDS)
        except Timeout:
            waiting()
        else:
            return
