"""Lanes as Jobs. The cluster schedules them; this submits each, hands it its job and gathers what comes back."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.executors.base import Gpus, Pod
from comfy_test.executors.kubernetes.api import Api
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.jobs import LANE, PACK, remove_job
from comfy_test.executors.kubernetes.manifest import job_name, memory_for
from comfy_test.executors.kubernetes.pods import Pods
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.executors.kubernetes.waiting import LostError
from comfy_test.host.archive import archive_of
from comfy_test.host.cluster import models
from comfy_test.host.cluster.images import PoolImages
from comfy_test.host.delivery import INBOX, for_guard
from comfy_test.host.docker_site import DockerSite
from comfy_test.host.egress import egress_for
from comfy_test.host.images.choose import Images
from comfy_test.host.journal import read_journal
from comfy_test.host.models.folders import shelf_of
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.recording import start_in
from comfy_test.host.pack.config import CONFIG_NAME
from comfy_test.host.pack.kept import SOURCE
from comfy_test.host.plan import Plan
from comfy_test.host.pod import deliver, follow_job
from comfy_test.host.request import Request
from comfy_test.host.self_check import check_trial
from comfy_test.host.signals import stop_if_asked, uninterrupted
from comfy_test.host.site import Underway
from comfy_test.host.trial import Trial
from comfy_test.model.event import Entry, RunStarted
from comfy_test.model.finding import finding
from comfy_test.model.job import Job

_DELIVERED = ".delivered.jsonl"
"""While a lane runs: the host's events up to the handing over. The rest can be read from the pod again."""
_KEY = ".signing-key"
"""While a lane runs: the key that its events are signed with."""


@dataclass(frozen=True)
class Cluster:
    pool: Pool
    kubeconfig: Path | None = None
    context: str | None = None

    def connect(self) -> Api:
        return Api(self.kubeconfig, self.context, self.pool.namespace, stop_if_asked)

    def pool_for(self, request: Request) -> Pool:
        return self.pool.model_copy(update={"registry": self.pool.registry or request.sources.registry})


def pod_for(run_id: str, plan: Plan, images: Images, pool: Pool, request: Request) -> Pod:
    cuda, sidecar = plan.job.cuda is not None, images.locked.sidecar
    memory = request.memory_bytes or memory_for(pool, cuda)
    gpus = Gpus("nvidia") if cuda else None
    # The cluster's network policies are the firewall, so the guard only relays the proxy.
    egress = egress_for(request)
    egress = replace(egress, firewall=False, allowed=(*egress.allowed, *((str(each), 0) for each in pool.allow_egress)))
    return Pod(run_id, images.locked.lane.tag, sidecar.tag if sidecar else None, memory, gpus=gpus, egress=egress)


class ClusterSite:
    def __init__(self, cluster: Cluster, request: Request) -> None:
        self._cluster, self._pool = cluster, cluster.pool_for(request)
        self._images = PoolImages(self._pool)
        self._shelf = shelf_of(request.models)
        models.check_size(self._shelf)
        self._connecting = threading.Lock()
        self._connection: tuple[Api, Pods] | None = None

    def check(self) -> None:
        self._connect()

    def close(self) -> None:
        if self._connection:
            self._connection[1].close()

    def run(self, trial: Trial) -> None:
        world, journal = trial.world, trial.journal
        executor = self._executor({PACK: trial.pack.name, LANE: trial.plan.name})
        self_check = partial(check_trial, DockerSite, trial)
        images = self._images.provide(world.wanted(trial.plan.wanted, journal), world.git, journal, self_check)
        pod = pod_for(trial.run_id, trial.plan, images, self._pool, world.request)
        if world.request.gpus and pod.gpus:
            message = "--gpus has no effect on a cluster, which picks the GPU."
            trial.report(finding("note", "config-no-effect", message, "The pool's `cuda.gpus` says how many."))
        journal.step(f"Submitting the Job {job_name(trial.run_id)}")
        with _holding(executor, trial):
            with uninterrupted():
                executor.submit(pod)
            executor.wait_for_start(partial(journal.step, kind="slow"))
            if pod.egress.proxies:
                with archive_of(for_guard(pod.egress)) as archive:
                    executor.put("guard", INBOX, archive)
            journal.step(f"The lane runs on the node {executor.node}")
            trial.tell_images(images := self._as_run(images, executor))
            owned = models.with_the_pools(self._shelf, executor, journal) if self._pool.models else self._shelf
            shelf = trial.with_declared_models(owned)
            models.send(shelf, executor, journal)
            job = trial.job(images, shelf, pod.memory_bytes)
            job = job.model_copy(update={"limits": job.limits.model_copy(update={"hold_seconds": self._pool.hold})})
            began = deliver(executor, job, trial.inbox(job), journal)
            (trial.folder / _KEY).touch(0o600)
            (trial.folder / _KEY).write_text(job.signing_key, "ascii")
            shutil.copyfile(trial.folder / EVENTS, draft := trial.folder / f"{_DELIVERED}.new")
            draft.replace(trial.folder / _DELIVERED)
            _gather(executor, job, began, trial)

    def take_up(self, folder: Path) -> Underway | None:
        earlier = list(read_journal(folder / _DELIVERED)) if (folder / _DELIVERED).is_file() else []
        start = earlier[0].event if earlier else start_in(folder)
        if not isinstance(start, RunStarted):
            return None
        executor = self._executor()
        try:
            running = executor.adopt(start.run_id)
        except LostError:
            running = False
        if not (running and earlier and (folder / _KEY).is_file()):
            executor.stop()
            return None
        for path in folder.iterdir():
            if path.name not in (SOURCE, CONFIG_NAME, _DELIVERED, _KEY):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        return Underway(start, partial(_finish, executor, earlier[1:]))

    def clear(self, folder: Path) -> None:
        if start := start_in(folder):
            remove_job(self._connect()[0], job_name(start.run_id))

    def _executor(self, notes: dict[str, str] | None = None) -> KubernetesExecutor:
        return KubernetesExecutor(*self._connect(), self._pool, notes)

    def _connect(self) -> tuple[Api, Pods]:
        with self._connecting:
            if self._connection is None:
                self._connection = (api := self._cluster.connect(), Pods(api))
        return self._connection

    def _as_run(self, images: Images, executor: KubernetesExecutor) -> Images:
        lane, sidecar = images.locked.lane, images.locked.sidecar
        seen = {
            "lane": self._images.as_run(lane, executor.image_of("lane")),
            "sidecar": sidecar and self._images.as_run(sidecar, executor.image_of("sidecar")),
        }
        return replace(images, locked=images.locked.model_copy(update=seen))


@contextmanager
def _holding(executor: KubernetesExecutor, trial: Trial) -> Iterator[None]:
    try:
        yield
    except LostError:
        trial.worth_retrying = not executor.ran_out_of_memory
        raise
    finally:
        with uninterrupted():
            try:
                executor.stop()
            except BrokenError as error:  # No reason to lose a verdict.
                trial.journal.step(f"The Job is left to end by itself. {error}", kind="slow")
            (trial.folder / _DELIVERED).unlink(missing_ok=True)
            (trial.folder / _KEY).unlink(missing_ok=True)


def _finish(executor: KubernetesExecutor, earlier: list[Entry], trial: Trial) -> None:
    with _holding(executor, trial):
        for entry in earlier:
            trial.journal.emit(entry.event, entry.t)
        trial.journal.step(f"Taking up the Job {job_name(trial.run_id)}, which still runs", kind="slow")
        job = trial.plan.job.model_copy(update={"signing_key": (trial.folder / _KEY).read_text("ascii")})
        _gather(executor, job, earlier[-1].t, trial)


def _gather(executor: KubernetesExecutor, job: Job, began: float, trial: Trial) -> None:
    trial.worth_retrying = True
    try:
        follow_job(executor, job, began, trial.journal, trial.folder)
    except BrokenError:
        if executor.ran_out_of_memory:
            trial.worth_retrying = False
            hint = "Use less memory at once, or raise the limit with --memory or the pool's `resources`."
            trial.report(finding("error", "out-of-memory", "The lane ran out of memory, and was ended whole.", hint))
        raise
    trial.keep_workspace(executor)
