"""A site's address, and the folder that holds its locks and its ledger."""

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
    """`lane`, or an address that ends in a slash."""
    if (text := text.strip()).lower() == LANE:
        return LANE
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in parts.netloc:
            return urlunsplit((parts.scheme, parts.netloc, parts.path.rstrip("/") + "/", "", ""))
    raise ConfigError(f"The site '{text}' is neither `lane` nor an address such as http://127.0.0.1:8188/.")


def sites_folder() -> Path:
    """Not in the logs folder: it knows where the user's data is, whichever logs folder a run has."""
    return home() / "scenario-sites"


class SiteFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.library_lock = FileLock(path / "hands.lock")
        """Held by whoever may change the library now: a run that is not paused, or a task."""
        self._turn = FileLock(path / "turn.lock")

    @classmethod
    def of(cls, address: str) -> SiteFolder:
        parts = urlsplit(address)
        host = "localhost" if parts.hostname in _LOOPBACK else parts.hostname
        name = f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}{parts.path}"
        return cls(sites_folder() / f"{slug(name)}-{hashlib.sha256(name.encode()).hexdigest()[:8]}")

    @contextmanager
    def turn_of(self, run: RunFolder, waiting: Callable[[str], None]) -> Iterator[None]:
        """The system frees the lock of a holder that dies."""
        wait_for(self._turn, lambda: waiting(f"Waiting for the run {self._last_holder()}, which has this site"))
        try:
            write_whole(self.path / "runs" / run.id, str(run.path).encode())
            write_whole(self.path / "holder", run.id.encode())
            yield
        finally:
            self._turn.release()

    def runs(self) -> list[RunFolder]:
        """All that have had the site, and whose folders are still there."""
        folders = (Path(file.read_text("utf-8")) for file in sorted(self.path.glob("runs/[!.]*")))
        return [RunFolder(folder) for folder in folders if (folder / "run.json").exists()]

    def _last_holder(self) -> str:
        with suppress(FileNotFoundError):
            return (self.path / "holder").read_text("utf-8")
        return "that is starting"


def wait_for(lock: BaseFileLock, waiting: Callable[[], None]) -> None:
    while True:
        try:
            lock.acquire(timeout=_POLL_SECONDS)
        except Timeout:
            waiting()
        else:
            return
