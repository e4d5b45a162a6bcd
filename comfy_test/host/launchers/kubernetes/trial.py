"""Jobs that test no pack: the trial that goes before a sweep, and the one that reads which lane was last pushed.

The node pulls the images of both. So the host needs no engine, and no login to the registry.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.manifest import job_name
from comfy_test.executors.kubernetes.status import lacks_an_image
from comfy_test.executors.kubernetes.waiting import LostError
from comfy_test.host.images.nightly.newest import PUSHED, RECORD_VARIABLE, newest_lane, read_record
from comfy_test.host.images.spec import ImageSpec, KnownImages
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.host.launchers.kubernetes.cluster import Connection, pod_for, registry_of
from comfy_test.host.request import Request


@dataclass(frozen=True)
class TrialJobs:
    """The starter of Jobs that are placed like a lane's, and get no pack."""

    connection: Connection
    request: Request
    journal: Journal
    lane: str
    sweep: str = ""

    @contextmanager
    def started(self, spec: ImageSpec, images: tuple[str, str | None]) -> Iterator[KubernetesExecutor]:
        """Yield the executor of a running Job, and remove the Job afterwards.

        A Job that the cluster removes is replaced, as a lane's is. One whose image is missing is not.
        """
        pool, retries = self.connection.pool, self.connection.pool.retries
        while True:
            executor = self.connection.executor("(trial)", self.lane, self.sweep)
            pod = pod_for(uuid.uuid4().hex[:12], spec, images, pool, self.request)
            self.journal.step(f"Starting the trial Job {job_name(pod.run_id)}, with {pod.lane_image}", kind="slow")
            try:
                with uninterrupted():
                    executor.submit(pod)
                try:
                    executor.wait_for_start(partial(self.journal.step, kind="slow"))
                except LostError:
                    retries -= 0 if executor.was_preempted() else 1
                    if retries < 0 or lacks_an_image(executor.pod or {}):
                        raise
                    continue
                yield executor
                return
            finally:
                with uninterrupted():
                    executor.stop()

    def last_pushed(self, spec: ImageSpec) -> KnownImages:
        """Return the images that `docker push` last put into the pool's registry for a spec."""
        name = newest_lane(registry_of(self.connection.pool, f"--comfyui-version {PUSHED}"), spec)
        with self.started(spec, (name, None)) as executor:
            return read_record(b"".join(executor.exec("lane", ["printenv", RECORD_VARIABLE])), name, spec)
