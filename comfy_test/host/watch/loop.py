"""Runs a pack, and again after each save, until it is interrupted."""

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
from comfy_test.host.journal import Journal, Listener
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.request import Request
from comfy_test.host.run import run_on
from comfy_test.host.scratch import scratch_folder
from comfy_test.host.signals import interruptible
from comfy_test.host.watch.saves import next_save, stamps_of
from comfy_test.host.watch.site import WatchSite
from comfy_test.host.world import World
from comfy_test.model.config import PeerPack
from comfy_test.model.job import Job

KEPT_ROUNDS = 20
IDLE_SECONDS = 2 * 3600
"""Then the lane ends by itself, as it must if the host was killed. A later save starts a new one."""


class Watch:
    def __init__(self, request: Request, site: WatchSite, clones: Path) -> None:
        self._request, self._site, self._clones = request, site, clones
        self._seen = stamps_of(request)
        self._rounds: deque[Path] = deque()

    def run(self, listeners: Iterable[Listener]) -> LaneRun:
        [run] = run_on(lambda _: self._site, self._request, listeners, partial(_World, clones=self._clones))
        self._site.note(run.results)
        if run.results.provenance.install_mode == "watch":
            self._rounds.append(run.folder.parents[1])
        if len(self._rounds) > KEPT_ROUNDS:
            shutil.rmtree(self._rounds.popleft(), ignore_errors=True)
        return run

    def wait_for_a_save(self) -> None:
        """One that came during the last run counts."""
        self._seen = next_save(self._request, self._seen)


@contextmanager
def watching(request: Request) -> Iterator[Watch]:
    if not Path(request.pack).expanduser().is_dir():
        raise ConfigError(f"--watch needs a folder to watch, and '{request.pack}' is none. Clone the pack first.")
    site = WatchSite(request)
    with interruptible(), scratch_folder() as clones:
        try:
            yield Watch(request, site, clones)
        finally:
            site.end()


class _World(World):
    def __init__(self, request: Request, scratch: Path, clones: Path) -> None:
        super().__init__(request, scratch)
        self._clones = clones
        self.stay = _Stay()

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        """Each is cloned once for as long as the watch lasts."""
        folder = self._clones / hashlib.sha256(peer.model_dump_json().encode()).hexdigest()
        return World(self.request, folder).peer(name, peer, journal)


class _Stay:
    def arrange(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        limits = job.limits.model_copy(update={"hold_seconds": IDLE_SECONDS})
        return job.model_copy(update={"watched": True, "limits": limits}), pod

    @property
    def use(self) -> Callable[..., None]:
        return lambda *_: None
