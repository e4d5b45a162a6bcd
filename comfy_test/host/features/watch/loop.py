"""The loop that runs a pack again after each save, until it is interrupted."""

from __future__ import annotations

import hashlib
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.executors.base import Pod
from comfy_test.host.features.watch.affected import next_save, stamps_of
from comfy_test.host.features.watch.launcher import WatchLauncher
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.io.signals import interruptible
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.request import Request
from comfy_test.host.run import run_on
from comfy_test.model.config import PeerPack
from comfy_test.model.job import Job

KEPT_ROUNDS = 20
IDLE_SECONDS = 2 * 3600
"""The time after which an idle lane ends itself, in case the host was killed. A later save starts a new lane."""


class Watch:
    """A series of runs of one local pack, which share a lane."""

    def __init__(self, request: Request, launcher: WatchLauncher, clones: Path) -> None:
        self._request, self._launcher, self._clones = request, launcher, clones
        self._seen = stamps_of(request)
        self._rounds: deque[Path] = deque()

    def run(self, listeners: Iterable[Listener]) -> LaneRun:
        """Run the pack once, and remove the oldest run folder if too many are kept."""
        [run] = run_on(lambda _: self._launcher, self._request, listeners, partial(_WatchResolver, clones=self._clones))
        self._launcher.note(run.results)
        if run.results.provenance.install_mode == "watch":
            self._rounds.append(run.folder.parents[1])
        if len(self._rounds) > KEPT_ROUNDS:
            shutil.rmtree(self._rounds.popleft(), ignore_errors=True)
        return run

    def wait_for_a_save(self) -> None:
        """Wait until a file is saved. A save during the last run counts too."""
        self._seen = next_save(self._request, self._seen)


@contextmanager
def watching(request: Request) -> Iterator[Watch]:
    """Yield a watch of a local pack, and remove its lane afterwards."""
    if not Path(request.pack).expanduser().is_dir():
        raise ConfigError(f"--watch needs a folder to watch, and '{request.pack}' is not one. Clone the pack first.")
    launcher = WatchLauncher(request)
    with interruptible(), scratch_folder() as clones:
        try:
            yield Watch(request, launcher, clones)
        finally:
            launcher.end()


class _WatchResolver(Resolver):
    def __init__(self, request: Request, scratch: Path, clones: Path) -> None:
        super().__init__(request, scratch)
        self._clones = clones
        self.keep_alive = _WatchKeepAlive()

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        """Return a peer pack, which is cloned only once for the whole watch."""
        folder = self._clones / hashlib.sha256(peer.model_dump_json().encode()).hexdigest()
        return Resolver(self.request, folder).peer(name, peer, journal)


class _WatchKeepAlive:
    def configure(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        limits = job.limits.model_copy(update={"hold_seconds": IDLE_SECONDS})
        return job.model_copy(update={"watched": True, "limits": limits}), pod

    @property
    def after_levels(self) -> Callable[..., None]:
        return lambda *_: None
