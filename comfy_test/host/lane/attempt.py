"""One attempt at one lane, with the steps that are the same for every launcher."""

from __future__ import annotations

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.executors.base import Executor
from comfy_test.host.images.choose import Images
from comfy_test.host.io.archive import Member
from comfy_test.host.io.journal import Journal
from comfy_test.host.lane.delivery import for_lane
from comfy_test.host.lane.job import keep_workspace
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.models.cache import supply
from comfy_test.host.models.folders import ModelIndex
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.kept import locked
from comfy_test.host.pack.routes import delivered
from comfy_test.host.pack.workflows import discover
from comfy_test.host.plan.plan import Plan
from comfy_test.model.event import Found, ImagesChosen
from comfy_test.model.finding import Finding
from comfy_test.model.job import EarlierRelease, Job, JobModel, JobNeighbour


@dataclass
class LaneAttempt:
    """The plan, packs, journal and folder of one attempt, which a launcher runs."""

    run_id: str
    plan: Plan
    resolver: Resolver
    pack: Checkout
    journal: Journal
    folder: Path
    workspace: Path
    """The folder in which --persist keeps the lane's ComfyUI."""
    jobs: int
    """The number of lanes that run at a time."""
    peers: list[Checkout] = field(default_factory=list)
    workflow_peers: list[str] = field(default_factory=list)
    """The names of those peers that --with-peers found."""
    neighbours: list[Checkout] = field(default_factory=list)
    earlier: Checkout | None = None
    """The release that the `upgrade` level compares with."""
    earlier_problem: str | None = None
    """Why that release could not be checked out."""
    retries: int = 0
    """How often the lane may be tried again if it breaks. A launcher sets it if another node may well succeed."""
    preempted: bool = False
    """Whether the cluster removed the lane to make room for other work. The next attempt is then not a retry."""

    def report(self, found: Finding) -> None:
        """Emit a finding, with the config's `ignore` rules applied."""
        self.journal.emit(Found(finding=found.under(self.plan.job.config.ignore)))

    def emit_images(self, images: Images) -> None:
        """Emit the event that records the lane's images, ComfyUI and peer packs."""
        lane, sidecar, comfyui = images.locked.lane, images.locked.sidecar, images.comfyui
        chosen = ImagesChosen(
            image=lane.tag,
            image_id=lane.id,
            sidecar_image_id=sidecar and sidecar.id,
            comfyui_source=comfyui.source,
            comfyui_commit=comfyui.commit,
            comfyui_date=comfyui.date,
            peers={peer.name: peer.commit for peer in self.peers},
            images=images.locked,
            comfyui=comfyui,
            peer_packs={peer.name: locked(peer) for peer in (*self.peers, *self.neighbours)},
            workflow_peers=tuple(self.workflow_peers),
            earlier=self.earlier and locked(self.earlier),
        )
        self.journal.emit(chosen)

    def with_declared_models(self, owned: ModelIndex) -> ModelIndex:
        """Return a copy of the model index with the pack's declared models added, and report those that are missing."""
        model_index, job = owned.copy(), self.plan.job
        for path in model_index.lacking(self.plan.fixtures):  # These need no mount, as the lane gets the whole pack.
            file = f"{job.places.packs}/{job.pack.name}/{self.plan.fixtures[path]}"
            model_index.models[path] = JobModel(path=path, file=file)
        for found in supply(model_index, self.plan.models, self.resolver.request, self.journal):
            self.report(found)
        return model_index

    def job(self, images: Images | None, model_index: ModelIndex, memory_bytes: int | None) -> Job:
        """Return the planned job, completed with the peers, neighbours, models, memory limit and a new signing key."""
        planned = self.resolver.job(self.plan.job)
        earlier = planned.earlier and EarlierRelease(
            ref=planned.earlier.ref,
            pack=self.earlier and delivered(self.earlier, "git"),
            workflows=discover(self.earlier.source).workflows if self.earlier else (),
            problem=self.earlier_problem,
        )
        return planned.model_copy(
            update={
                "earlier": earlier,
                "peers": tuple(delivered(peer, "git") for peer in self.peers),
                "neighbours": tuple(
                    JobNeighbour(pack=delivered(each, "git"), workflows=discover(each.source).workflows)
                    for each in self.neighbours
                ),
                "comfyui_commit": images and images.record.comfyui_commit,
                "signing_key": secrets.token_hex(),
                "models": tuple(model_index.models.values()),
                "limits": planned.limits.model_copy(update={"memory_bytes": memory_bytes}),
            }
        )

    def inbox(self, job: Job) -> Iterator[Member]:
        """Yield the files to send into the lane for this job."""
        packs = [self.pack, *self.peers, *self.neighbours, *filter(None, [self.earlier])]
        return for_lane(job, packs, self.resolver.request.local_wheels)

    def keep_workspace(self, executor: Executor) -> None:
        """Copy the lane's ComfyUI folder to the host, if --persist was given."""
        if self.resolver.request.persist:
            keep_workspace(executor, self.plan.job, self.workspace, self.journal)
