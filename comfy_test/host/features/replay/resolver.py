"""The resolver that repeats a stored run. A lock is untrusted, so it chooses no mount, secret or file of the host."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from docker import DockerClient

from comfy_test.errors import ConfigError
from comfy_test.host.features.replay.gaps import gaps_between
from comfy_test.host.features.replay.images import images_of
from comfy_test.host.features.replay.stored import StoredRun
from comfy_test.host.images.choose import Images
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.io.journal import Journal, read_journal
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.lock import lock_of
from comfy_test.host.output.recording import results_so_far
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.config import CONFIG_NAME
from comfy_test.host.pack.kept import KEPT_WHEELS, locked, restore
from comfy_test.host.pack.neighbours import Neighbour
from comfy_test.host.pack.remote import remote_of
from comfy_test.host.pack.trust import LOCKED_SOURCES
from comfy_test.host.pack.workflow_peers import Maker, WorkflowPeer
from comfy_test.host.pack.workflows import Filters, as_reported
from comfy_test.host.plan.plan import open_pack
from comfy_test.host.request import Request
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.config import PeerPack
from comfy_test.model.event import Replayed
from comfy_test.model.job import ExerciseJob, Job
from comfy_test.model.lane import lane_named
from comfy_test.model.levels import with_needs
from comfy_test.model.lock import Lock, LockedPack
from comfy_test.model.secrets import MASK

_VERDICTS = {"passed": "passed", "failed": "failed", "broken": "was broken"}
_REPLAYED_LIMITS = ("install_seconds", "boot_seconds", "constructors_seconds", "hook_seconds")
"""The limits that a lock may set. The others protect this machine, so only its user may raise them."""


def _with_levels_that_ran(stored: StoredRun) -> Lock:
    """Return the lock, with `exercise` among its levels if the runner of an earlier release added that level."""
    lock, settings = stored.lock, stored.lock.settings
    if not (settings and settings.exercise_when_idle):
        return lock
    if results := stored.results():
        ran = bool(results.exercised) or any(
            level.name == "exercise" and level.status != "skipped" for level in results.level_results
        )
    else:  # That runner added the level if the pack had nodes and no workflow ran.
        ran = bool(lock.nodes) and not lock.seeds
    levels = with_needs([*settings.levels, "exercise"]) if ran else settings.levels
    return lock.model_copy(update={"settings": settings.model_copy(update={"levels": levels})})


def find_pack(resolver: Resolver, then: LockedPack, lane_folder: Path) -> Checkout | None:
    """Return a stored run's pack: its kept copy, or else its commit or release fetched again with no login."""
    if kept := restore(then, lane_folder):
        return kept
    remote = remote_of(then.release or (f"{then.origin}@{then.commit}" if then.origin and then.commit else ""))
    if remote is None or remote.source.startswith("file:"):
        return None
    found = resolver.fetch(remote, resolver.scratch / "pack" / then.name, named_by_user=False)
    same = locked(found).content_hash == then.content_hash
    return replace(found, branch=then.branch, dirty=then.dirty and same)


def workflow_peers_in(lock: Lock) -> list[tuple[str, WorkflowPeer]]:
    """Return the peers that --with-peers found in a stored run, with their names."""
    found = ((name, then) for name, then in lock.peers.items() if name in lock.workflow_peers)
    return [(name, WorkflowPeer(repo=then.origin or name)) for name, then in found]


class ReplayResolver(Resolver):
    """A resolver that takes the pack, images, packages and settings from a stored run's lock."""

    def __init__(self, stored: StoredRun, other_pack: str | None, own: Request, scratch: Path) -> None:
        """Build the request from the lock. `own` has this user's sources, secrets and logs folder."""
        self._stored, self._lock, self._other_pack = stored, _with_levels_that_ran(stored), other_pack
        super().__init__(self._request(own, scratch), scratch)

    def pack(self) -> Checkout:
        """Return the pack from --pack, or else the stored copy, or else a clone of the locked commit."""
        assert self._lock.pack is not None
        if self._other_pack:
            other = open_pack(self.request, self.scratch, self.git)
            self.pack_is_untrusted = other.root.is_relative_to(self.scratch.resolve())
            # The folder's name is part of the environment that is replayed.
            return replace(other, name=self._lock.pack.name)
        self.pack_is_untrusted = True
        if pack := find_pack(self, self._lock.pack, self._stored.folder):
            return pack
        raise ConfigError(
            f"{self._stored.shown} has no copy of the pack, and its lock names no remote and commit. "
            "Give the pack's folder with --pack."
        )

    def begin(self, journal: Journal) -> None:
        """Log which run is replayed."""
        journal.step(
            f"Replaying run {self._lock.run_id} of {self._lock.timestamp}, which {_VERDICTS[self._lock.verdict]}"
        )

    def user_named(self, peer: str) -> bool:
        """Return whether the user chose a peer. Only a local pack from --pack counts, and never the lock."""
        return not self.pack_is_untrusted and peer not in (neighbour.name for neighbour in self.request.neighbours)

    def peer(self, name: str, peer: PeerPack, journal: Journal) -> Checkout:
        """Return a peer pack as the stored run had it, unless the pack from --pack pins another commit."""
        then = self._lock.peers.get(name)
        if then is None or (self._other_pack and peer.commit not in (None, then.commit)):
            return super().peer(name, peer, journal)
        kept = restore(then, self._stored.folder)
        return kept or super().peer(name, peer.model_copy(update={"commit": then.commit}), journal)

    def workflow_peers(
        self, makers: list[Maker], missing: Callable[[str, str], None]
    ) -> Iterable[tuple[str, WorkflowPeer]]:
        """Return the peers that --with-peers found in the stored run, so that the Registry is not asked."""
        if not self._lock.comfyui:  # A lock has its peers from the time that it has its ComfyUI.
            return super().workflow_peers(makers, missing)
        return workflow_peers_in(self._lock)

    def earlier_release(self, ref: str, pack: Checkout, journal: Journal) -> Checkout:
        """Return the release that the stored run compared with."""
        if found := self._lock.earlier and find_pack(self, self._lock.earlier, self._stored.folder):
            return found
        raise ConfigError(f"{self._stored.shown} has no copy of {ref}, and its lock names no remote and commit for it.")

    def images(self, client: DockerClient, spec: ImageSpec, journal: Journal) -> Images:
        """Return the locked images, or choose them as usual if the stored run had none."""
        if not (self._lock.images and self._lock.comfyui):
            return super().images(client, spec, journal)
        return images_of(client, self._lock.images, self._lock.comfyui, spec, self.git, self.request.trust, journal)

    def job(self, job: Job) -> Job:
        """Return the job with its packages pinned to the locked versions."""
        # `by_name` is never set, because only the user, and not a lock, may give generated graphs the network.
        then = {"image_packages": self._lock.image_packages, "pins": self._lock.packages}
        return job.model_copy(update={**then, "exercise": ExerciseJob()})

    def conclude(self, journal: Journal, folder: Path) -> None:
        """Emit an event that lists what the replay did not reproduce."""
        results, same_pack = results_so_far(folder), self._other_pack is None
        now = lock_of(read_journal(folder / EVENTS), results)
        gaps = tuple(gaps_between(self._lock, now, same_pack, finished=not results.reason))
        journal.emit(Replayed(of=self._lock.run_id, was=self._lock.verdict, same_pack=same_pack, not_reproduced=gaps))

    def _request(self, own: Request, scratch: Path) -> Request:
        lock, settings = self._lock, self._lock.settings
        if settings is None or lock.pack is None:
            raise ConfigError(f"{self._stored.shown} ended before it had the pack, so there is nothing to run again.")
        config = None
        if settings.config_text is not None:
            config = scratch / "config" / CONFIG_NAME
            config.parent.mkdir()
            config.write_bytes(settings.config_text.encode())
        sources = own.sources
        if inputs := lock.images and lock.images.inputs:
            unset = (name for name in LOCKED_SOURCES if not getattr(sources, name))
            chosen = {name: getattr(inputs, name) for name in unset if getattr(inputs, name)}
            own.trust.require_sources(chosen)
            sources = replace(sources, **chosen)
        only = (settings.only_workflow,) if isinstance(settings.only_workflow, str) else settings.only_workflow or ()
        # The default build of a CUDA lane may have changed since the stored run.
        on_cuda = lane_named(settings.lane, lanes()).backend == "cuda"
        origins = {name: peer.origin or peer.release for name, peer in lock.peers.items()}
        wheels = self._stored.folder / KEPT_WHEELS
        has_wheels = wheels.is_dir() and not any(p.is_symlink() for p in (wheels.parent, wheels, *wheels.iterdir()))
        return replace(
            own,
            pack=self._other_pack or lock.pack.origin or lock.pack.name,
            config=config,
            lanes=(settings.lane,),
            folder_name=lock.lane,
            install_as=(settings.install_as,),
            levels=settings.levels,
            unnamed_levels=settings.unnamed_levels,
            since=settings.since if lock.earlier else None,
            neighbours=tuple(Neighbour(name, PeerPack(repo=origins.get(name) or name)) for name in settings.neighbours),
            filters=Filters(only, settings.consumer_workflows, settings.developer_workflows),
            reported=settings.reported and as_reported(settings.reported),
            comfyui_version="latest" if lock.comfyui else str(settings.config.get("comfyui_version", "latest")),
            python=inputs.python if inputs and settings.python else settings.python,
            torch=inputs.torch if inputs else settings.config.get("torch_version"),
            torch_build=inputs.torch_build if inputs and on_cuda and inputs.torch_build in pins().cuda_builds else None,
            frontend=inputs.frontend if inputs else settings.config.get("frontend_version"),
            comfyui_args=tuple(map(str, settings.config.get("comfyui_args") or ())),
            timeout=settings.timeout,
            browser_seconds=max(own.browser_seconds, settings.browser_seconds),
            strict=settings.strict,
            options=settings.options.model_copy(update={"offline": own.options.offline or settings.offline}),
            env={name: value for name, value in settings.env.items() if value != MASK} | own.env,
            local_wheels=wheels if has_wheels else own.local_wheels,
            locked_memory_bytes=settings.memory_bytes,
            limits={name: value for name, value in settings.limits.items() if name in _REPLAYED_LIMITS} | own.limits,
            sources=sources,
        )
