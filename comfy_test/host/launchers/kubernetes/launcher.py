"""The launcher that submits each lane as a Kubernetes Job, sends it its files, and collects its results.

A Job's models are those on the pool's volume, and a few from the host, which are sent to the pod.
"""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.jobs import remove_job
from comfy_test.executors.kubernetes.manifest import MODELS, POOLS_MODELS, job_name
from comfy_test.executors.kubernetes.network import NOT_ENFORCED
from comfy_test.executors.kubernetes.waiting import LostError
from comfy_test.host.images.choose import Images
from comfy_test.host.images.spec import KnownImages
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.journal import Journal, read_journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.lane.delivery import INBOX, for_guard
from comfy_test.host.lane.job import deliver, follow_job
from comfy_test.host.launchers.base import RunningLane, TrialResult
from comfy_test.host.launchers.docker.launcher import DockerLauncher
from comfy_test.host.launchers.kubernetes.allowed import require_allowed
from comfy_test.host.launchers.kubernetes.cluster import Cluster, Connection, pod_for
from comfy_test.host.launchers.kubernetes.images import PoolImages
from comfy_test.host.launchers.kubernetes.trial import TrialJobs
from comfy_test.host.launchers.self_check import require_self_check_for
from comfy_test.host.models.folders import MAX_FILES, ModelIndex, index_models
from comfy_test.host.output.derived import EVENTS
from comfy_test.host.output.recording import start_in
from comfy_test.host.pack.config import CONFIG_NAME
from comfy_test.host.pack.kept import SOURCE
from comfy_test.host.request import Request
from comfy_test.model.event import Entry, RunStarted
from comfy_test.model.finding import counted, finding
from comfy_test.model.job import Job, JobModel
from comfy_test.model.stored import replacing

_DELIVERED = ".delivered.jsonl"
"""The file with the host's events up to the delivery, while a lane runs. Later events can be read from the pod."""
_KEY = ".signing-key"
"""The file with the key that signs a lane's events, while the lane runs."""
MAX_SENT_MODEL_BYTES = 4 * 2**30
_NOT_ENFORCED = (
    "The cluster does not enforce the network policies of `comfy-test k8s manifests`, so no lane's network can be cut. "
    "The level `exercise` is skipped, and no node runs in a pack that has no workflow. Apply those policies, on a "
    "cluster whose network plugin enforces them."
)


class KubernetesLauncher:
    """A launcher that runs each lane as a Job on a cluster."""

    def __init__(self, cluster: Cluster, request: Request, leave_jobs: bool = False) -> None:
        """Prepare to run a request's lanes. With `leave_jobs`, an interrupt leaves running Jobs to be resumed."""
        self._connection, self._leave_jobs = Connection(cluster, request.sources), leave_jobs
        self._pool = self._connection.pool
        self._images = PoolImages(self._pool)
        self._model_index = index_models(request.models)
        check_size(self._model_index)
        self._enforces_policies: bool | None = None

    def check(self) -> None:
        """Connect to the cluster, so that a wrong setup fails before the first lane."""
        self._connection.open()

    def close(self) -> None:
        """Stop watching the cluster's pods."""
        self._connection.close()

    def try_out(self, attempt: LaneAttempt) -> TrialResult:
        """Start one Job with the lane's images and no pack. If the lane will cut its network, test that too."""
        job, notes = attempt.plan.job, []
        images = self._images_for(attempt)
        with self._trial_jobs(attempt).started(attempt.plan.spec, self._images.names_of(images)) as executor:
            images = self._images.as_run(images, executor)
            if self._enforces_policies is None and (job.offline or "exercise" in job.levels):
                self._enforces_policies = executor.cut_network() != NOT_ENFORCED
                notes += [] if self._enforces_policies else [_NOT_ENFORCED]
        known = KnownImages(images=images.locked, comfyui=images.comfyui) if self._pool.registry else None
        return TrialResult(known, tuple(notes))

    def run(self, attempt: LaneAttempt) -> None:
        """Submit a lane's Job, send it its files, follow its events, and remove it."""
        resolver, journal = attempt.resolver, attempt.journal
        executor = self._executor(attempt.pack.name, attempt.plan.name, resolver.sweep)
        images = self._images_for(attempt)
        pod = pod_for(attempt.run_id, attempt.plan.spec, self._images.names_of(images), self._pool, resolver.request)
        if resolver.request.gpus and pod.gpus:
            message = "--gpus has no effect on a cluster, which picks the GPU."
            attempt.report(finding("note", "config-no-effect", message, "The pool's `cuda.gpus` says how many."))
        journal.step(f"Submitting the Job {job_name(attempt.run_id)}")
        with self._removing_job(executor, attempt):
            with uninterrupted():
                executor.submit(pod)
            executor.wait_for_start(partial(journal.step, kind="slow"))
            if pod.egress.proxies:
                with archive_of(for_guard(pod.egress)) as archive:
                    executor.put("guard", INBOX, archive)
            journal.step(f"The lane runs on the node {executor.node}")
            attempt.emit_images(images := self._images.as_run(images, executor))
            owned = with_pool_models(self._model_index, executor, journal) if self._pool.models else self._model_index
            model_index = attempt.with_declared_models(owned)
            send(model_index, executor, journal)
            job = attempt.job(images, model_index, pod.memory_bytes)
            job = job.model_copy(update={"limits": job.limits.model_copy(update={"hold_seconds": self._pool.hold})})
            began = deliver(executor, job, attempt.inbox(job), journal)
            (attempt.folder / _KEY).touch(0o600)
            (attempt.folder / _KEY).write_text(job.signing_key, "ascii")
            with replacing(attempt.folder / _DELIVERED) as draft:
                shutil.copyfile(attempt.folder / EVENTS, draft)
            self._follow_and_collect(executor, job, began, attempt)

    def resume(self, folder: Path) -> RunningLane | None:
        """Return the lane of an unfinished folder if its Job still runs. Otherwise remove the Job and return None."""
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
        return RunningLane(start, partial(self._finish, executor, earlier[1:]))

    def clear(self, folder: Path) -> None:
        """Remove the Job of the run in `folder`."""
        if start := start_in(folder):
            remove_job(self._connection.open()[0], job_name(start.run_id))

    def _executor(self, pack: str = "", lane: str = "", sweep: str = "") -> KubernetesExecutor:
        executor = self._connection.executor(pack, lane, sweep)
        if self._enforces_policies is False:
            executor.network.assume_not_enforced()
        return executor

    def _trial_jobs(self, attempt: LaneAttempt) -> TrialJobs:
        resolver = attempt.resolver
        return TrialJobs(self._connection, resolver.request, attempt.journal, attempt.plan.name, resolver.sweep)

    def _images_for(self, attempt: LaneAttempt) -> Images:
        resolver, journal = attempt.resolver, attempt.journal
        require_allowed(attempt.plan.spec, resolver.request, self._pool.images)
        self_check = partial(require_self_check_for, DockerLauncher, attempt)
        spec = resolver.spec(attempt.plan.spec, journal)
        return self._images.provide(spec, resolver.git, journal, self_check, self._trial_jobs(attempt).last_pushed)

    @contextmanager
    def _removing_job(self, executor: KubernetesExecutor, attempt: LaneAttempt) -> Iterator[None]:
        left_running = False
        try:
            yield
        except LostError:
            attempt.retries = 0 if executor.ran_out_of_memory else self._pool.retries
            raise
        except KeyboardInterrupt:
            left_running = self._leave_jobs and (attempt.folder / _DELIVERED).exists()
            raise
        finally:
            with uninterrupted():
                if left_running:
                    attempt.journal.step(f"The Job {job_name(attempt.run_id)} is left running", kind="slow")
                else:
                    _remove_job(executor, attempt)

    def _finish(self, executor: KubernetesExecutor, earlier: list[Entry], attempt: LaneAttempt) -> None:
        with self._removing_job(executor, attempt):
            for entry in earlier:
                attempt.journal.emit(entry.event, entry.t)
            attempt.journal.step(f"Resuming the Job {job_name(attempt.run_id)}, which still runs", kind="slow")
            job = attempt.plan.job.model_copy(update={"signing_key": (attempt.folder / _KEY).read_text("ascii")})
            self._follow_and_collect(executor, job, earlier[-1].t, attempt)

    def _follow_and_collect(self, executor: KubernetesExecutor, job: Job, began: float, attempt: LaneAttempt) -> None:
        attempt.retries = self._pool.retries
        try:
            follow_job(executor, job, began, attempt.journal, attempt.folder)
        except BrokenError:
            if executor.ran_out_of_memory:
                attempt.retries = 0
                message = "The lane ran out of memory, and all its processes were killed."
                hint = "Use less memory at once, or raise the limit with --memory or the pool's `resources`."
                attempt.report(finding("error", "out-of-memory", message, hint))
            raise
        attempt.keep_workspace(executor)


def _remove_job(executor: KubernetesExecutor, attempt: LaneAttempt) -> None:
    attempt.preempted = executor.was_preempted()
    try:
        executor.stop()
    except BrokenError as error:  # A failed clean-up must not lose the verdict.
        attempt.journal.step(f"The Job is left to end by itself. {error}", kind="slow")
    (attempt.folder / _DELIVERED).unlink(missing_ok=True)
    (attempt.folder / _KEY).unlink(missing_ok=True)


def check_size(model_index: ModelIndex) -> None:
    """Raise ConfigError if the host's models are too large to send to each pod."""
    if sum(file.stat().st_size for file in model_index.on_the_host().values()) > MAX_SENT_MODEL_BYTES:
        raise ConfigError(
            f"--models (COMFY_TEST_MODELS) names over {MAX_SENT_MODEL_BYTES >> 30} GiB, which is too much to send to "
            "each pod. Put the files on a volume, and name its claim under `models` in the pool file."
        )


def with_pool_models(model_index: ModelIndex, executor: KubernetesExecutor, journal: Journal) -> ModelIndex:
    """Return the model index with the files on the pool's volume added. The host's files take priority."""
    paths = executor.files_under(POOLS_MODELS, MAX_FILES)
    if len(paths) > MAX_FILES:
        raise ConfigError(f"The pool's `models` has over {MAX_FILES:,} files. Name a folder of it with `sub_path`.")
    journal.step(f"The pool's volume has {counted(len(paths), 'model file')}")
    # JSON can't hold a name that is not UTF-8.
    named = (path for path in paths if path.encode(errors="replace").decode() == path)
    pools = {path: JobModel(path=path, file=f"{POOLS_MODELS}/{path}") for path in named}
    return ModelIndex(dict(model_index.mounts), pools | model_index.models)


def send(model_index: ModelIndex, executor: KubernetesExecutor, journal: Journal) -> None:
    """Copy the host's model files into the pod."""
    if files := model_index.on_the_host():
        journal.step(f"Sending {counted(len(files), 'model file')}")
    for inside, file in files.items():
        with archive_of([Member(inside.removeprefix(f"{MODELS}/"), file)]) as archive:
            executor.put("lane", MODELS, archive)
