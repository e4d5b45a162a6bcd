"""Where a run gets all that is not the pack. This is today's world; a replay has that of an earlier run."""

from __future__ import annotations

from collections.abc import Callable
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
from comfy_test.host.pack.checkout import Checkout, clone, open_folder, url_of
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.pack.trust import remember_own
from comfy_test.host.plan.plan import open_pack
from comfy_test.host.request import Request
from comfy_test.model.config import PeerPack
from comfy_test.model.job import Job


class KeepAlive(Protocol):
    """What keeps a lane after its levels have run."""

    def configure(self, job: Job, pod: Pod) -> tuple[Job, Pod]: ...

    @property
    def after_levels(self) -> Callable[[DockerExecutor, Job, Journal, Path], None]: ...


class Resolver:
    def __init__(self, request: Request, scratch: Path) -> None:
        self.request, self.scratch = request, scratch
        self.git = Git(request.sources)
        self.keep_alive: KeepAlive | None = None
        self.pack_is_untrusted = False
        """Whether the pack is somebody else's, rather than a folder of the user's."""

    def pack(self) -> Checkout:
        remember_own(self.request.sources)
        pack = open_pack(self.request, self.scratch, self.git)
        self.pack_is_untrusted = pack.root.is_relative_to(self.scratch.resolve())
        return pack

    def begin(self, journal: Journal) -> None:
        """A lane's first step."""

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        folder = self.scratch / "peers" / name
        if not folder.exists():
            journal.step(f"Cloning the peer pack {name}")
            if (url := url_of(peer.repo)) is None:
                raise ConfigError(f"The peer pack {name} is '{peer.repo}', which is no owner/repo and no git URL.")
            # What a stranger's pack names is fetched with the host's rights, so it may not name the host's files.
            if url.startswith("file:") and self.pack_is_untrusted:
                raise ConfigError(f"The peer pack {name} is a file:// URL, which only a local pack may name.")
            clone(
                url, folder, self.git, peer.commit or peer.tag or peer.branch, self.request.trust, self.user_named(name)
            )
        return open_folder(folder, self.git, max_bytes=self.request.max_pack_bytes)

    def user_named(self, peer: str) -> bool:
        """Whether the user chose that peer or neighbour, by a flag or in the config of their own pack."""
        return not self.pack_is_untrusted or peer in (neighbour.name for neighbour in self.request.neighbours)

    def neighbour(self, neighbour: Neighbour, journal: Journal) -> Checkout:
        if isinstance(neighbour.source, Path):
            return open_folder(neighbour.source, self.git, [self.request.logs.resolve()], self.request.max_pack_bytes)
        return self.peer(neighbour.name, neighbour.source, journal)

    def spec(self, spec: ImageSpec, journal: Journal) -> ImageSpec:
        return spec

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        return choose_images(client, spec, self.git, journal)

    def self_check(self, run: Callable[[], None]) -> None:
        """Runs the self-check of the lane's images, which raises BrokenError if they can't be trusted."""
        run()

    def job(self, job: Job) -> Job:
        return job

    def conclude(self, journal: Journal, folder: Path) -> None:
        """A lane's last step, however the others went."""
