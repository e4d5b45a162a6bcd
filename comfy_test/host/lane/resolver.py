"""The resolver, which supplies a run's pack, peers and images. A subclass can take them from a lock instead."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from docker import DockerClient

from comfy_test.errors import ConfigError
from comfy_test.executors.base import Pod
from comfy_test.executors.docker.executor import DockerExecutor
from comfy_test.host.images.choose import Images, choose_images
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.pack.checkout import Checkout, open_folder, or_a_mistyped_folder
from comfy_test.host.pack.earlier import as_earlier, check_out
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.pack.remote import RemotePack, remote_of
from comfy_test.host.pack.trust import remember_own
from comfy_test.host.pack.workflow_peers import Maker, WorkflowPeer, peers_for
from comfy_test.host.plan.plan import open_pack
from comfy_test.host.request import Request
from comfy_test.model.config import PeerPack
from comfy_test.model.job import Job


class KeepAlive(Protocol):
    """An object that keeps a lane running after its levels have ended."""

    def configure(self, job: Job, pod: Pod) -> tuple[Job, Pod]:
        """Return the job and the pod, changed so that the lane keeps running."""

    @property
    def after_levels(self) -> Callable[[DockerExecutor, Job, Journal, Path], None]:
        """The function to call when the levels have ended, while the lane still runs."""


class Resolver:
    """The default source of a run's pack, peers and images, which uses their current versions."""

    def __init__(self, request: Request, scratch: Path) -> None:
        self.request, self.scratch = request, scratch
        self.git = Git(request.sources)
        self.keep_alive: KeepAlive | None = None
        self.sweep = ""
        """The name of the sweep that the run is a part of, if there is one."""
        self.pack_is_untrusted = False
        """Whether the pack was cloned or restored, and so is not a folder of the user's."""
        self._peers: dict[str, Checkout] = {}
        self._release: Checkout | None = None

    def pack(self) -> Checkout:
        """Open the requested pack, and clone it first if it is remote."""
        remember_own(self.request.sources)
        pack = open_pack(self.request, self.scratch, self.git)
        self.pack_is_untrusted = pack.root.is_relative_to(self.scratch.resolve())
        return pack

    def begin(self, journal: Journal) -> None:
        """Do any work that comes before a lane's other steps. By default there is none."""

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        """Return a peer pack, which is fetched on first use."""
        if name not in self._peers:
            journal.step(f"Cloning the peer pack {name}")
            if (remote := remote_of(peer.repo)) is None:
                raise ConfigError(
                    f"The peer pack {name} is '{peer.repo}', which is not an owner/repo, a git URL or an id@version."
                )
            # A peer is fetched with the host's permissions, so an untrusted pack may not name the host's files.
            if remote.source.startswith("file:") and self.pack_is_untrusted:
                raise ConfigError(f"The peer pack {name} is a file:// URL, which only a local pack may name.")
            folder, from_workflow = self.scratch / "peers" / name, isinstance(peer, WorkflowPeer)
            shutil.rmtree(folder, ignore_errors=True)  # An earlier lane may have left a part of a clone.
            remote = remote.at(peer.commit or peer.tag or peer.branch)
            self._peers[name] = self.fetch(remote, folder, self.user_named(name) and not from_workflow, from_workflow)
        return self._peers[name]

    def fetch(self, remote: RemotePack, into: Path, named_by_user: bool, only_public: bool = False) -> Checkout:
        """Clone or download a pack with the request's sources and limits."""
        sources, trust, most = self.request.sources, self.request.trust, self.request.max_pack_bytes
        return remote.fetch(into, self.git, sources, trust, most, named_by_user, only_public)

    def workflow_peers(
        self, makers: list[Maker], missing: Callable[[str, str], None]
    ) -> Iterable[tuple[str, WorkflowPeer]]:
        """Return the peers of --with-peers, with their names. `missing` gets each that is not found, and the reason."""
        return peers_for(makers, self.request.sources, missing)

    def user_named(self, peer: str) -> bool:
        """Return whether the user chose a peer or neighbour, by a flag or in the config of their own pack."""
        return not self.pack_is_untrusted or peer in (neighbour.name for neighbour in self.request.neighbours)

    def neighbour(self, neighbour: Neighbour, journal: Journal) -> Checkout:
        """Return a neighbour pack, from its folder or from a clone."""
        if isinstance(neighbour.source, Path):
            return open_folder(neighbour.source, self.git, [self.request.logs.resolve()], self.request.max_pack_bytes)
        with or_a_mistyped_folder(neighbour.source.repo):
            return self.peer(neighbour.name, neighbour.source, journal)

    def earlier_release(self, ref: str, pack: Checkout, journal: Journal) -> Checkout:
        """Return the release that the `upgrade` level compares with, which is checked out on first use."""
        if self._release is None:
            journal.step(f"Checking out {ref}")
            folder, remote = self.scratch / "earlier" / pack.name, remote_of(self.request.pack)
            shutil.rmtree(folder, ignore_errors=True)
            if remote and self.pack_is_untrusted:
                self._release = as_earlier(self.fetch(replace(remote, ref=ref), folder, named_by_user=True), pack)
            else:
                self._release = check_out(ref, pack, folder, self.git, self.request.max_pack_bytes)
        return self._release

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        """Return the image spec to use. By default it is the planned one."""
        return spec

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        """Return the lane's images, and pull or build those that are missing."""
        return choose_images(client, spec, self.git, journal)

    def self_check(self, run: Callable[[], None]) -> None:
        """Run the self-check of the lane's images, which raises BrokenError if their results can't be trusted."""
        run()

    def job(self, job: Job) -> Job:
        """Return the job to send. By default it is the planned one."""
        return job

    def conclude(self, journal: Journal, folder: Path) -> None:
        """Do any work that comes after a lane's other steps, even if they failed. By default there is none."""
