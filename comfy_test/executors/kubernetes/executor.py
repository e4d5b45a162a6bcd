"""Runs a pod as a Job: the lane, and the browser as a native sidecar. Files and events move by exec."""

from __future__ import annotations

import hashlib
import io
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from typing import IO

from tenacity import stop_after_attempt, wait_incrementing

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.base import Pod, Role, State
from comfy_test.executors.kubernetes.api import OUTAGE_SECONDS, Api, Document, DroppedError, RefusedError, retrying
from comfy_test.executors.kubernetes.channel import Channel
from comfy_test.executors.kubernetes.jobs import remove_job
from comfy_test.executors.kubernetes.manifest import Purpose, job_for, job_name, program
from comfy_test.executors.kubernetes.network import Network
from comfy_test.executors.kubernetes.pool import Pool
from comfy_test.executors.kubernetes.status import (
    GONE,
    Pods,
    containers_of,
    end_of,
    is_up,
    loss_of,
    node_is_lost,
    was_preempted,
)
from comfy_test.executors.kubernetes.waiting import LostError, Reasons

_POLL_SECONDS = 0.25
_REMOVAL_SECONDS = 20
_MOST_TRANSFERS = 6
_EXISTS, _INVALID = 409, (400, 422)


class KubernetesExecutor:
    """The executor for a Kubernetes cluster. Each instance manages one Job."""

    def __init__(self, api: Api, pods: Pods, pool: Pool, purpose: Purpose | None = None) -> None:
        """Create an executor that has no Job yet."""
        self._api, self._pods, self._pool, self._purpose = api, pods, pool, purpose or Purpose()
        self._run_id: str | None = None
        self._runner_out_of_memory = False
        self.network = Network(api, self, lambda: KubernetesExecutor(api, pods, pool))

    def start(self, pod: Pod) -> None:
        """Create the Kubernetes Job for `pod`, and wait until its containers are running."""
        self.submit(pod)
        self.wait_for_start(lambda _: None)

    def submit(self, pod: Pod) -> None:
        """Submit the pod's Job without waiting for it to start."""
        self.submit_job(pod.run_id, job_for(pod, self._pool, self._api.namespace, self._purpose))

    def submit_job(self, run_id: str, job: Document) -> None:
        """Create a Job from its manifest. A Job of that name that already exists is used as it is."""
        self._run_id = run_id
        self._pods.expect(run_id)
        try:
            self._api.call("POST", "jobs", job, fieldValidation="Strict")
        except RefusedError as error:
            if error.status in _INVALID:
                raise ConfigError(f"The cluster refused the Job: {error.cause}. Correct the pool file.") from None
            # The Job exists if the answer to the first try was lost, or if an earlier process created it.
            if error.status != _EXISTS:
                raise
            self._pods.look_up(run_id)

    def wait_for_start(self, on_reason: Callable[[str], object], seconds: int | None = None) -> None:
        """Wait until the Job's containers are running, and call `on_reason` with each new reason for the wait.

        The limit is `seconds`, or else the pool's `wait`, which does not count the time in a queue that moves.
        """
        assert self._run_id is not None
        reasons, reported, since = Reasons(self._api, self._run_id), None, time.monotonic()
        while not self._pods.wait(lambda: self.pod and is_up(self.pod), _POLL_SECONDS):
            self._api.while_waiting()
            self._check("sidecar")
            self._check("lane")
            if (reason := reasons.now(self.pod)) not in (None, reported):
                on_reason(reported := str(reason))
            if not (seconds or (self.pod and self.pod["spec"].get("nodeName"))):
                since = max(since, self._pods.queue_moved)
            if time.monotonic() - since > (seconds or self._pool.wait):
                last = f" {reported}." if reported else ""
                last += "" if seconds else " The pool's `wait` sets the limit."
                raise BrokenError(f"The Job did not start in {seconds or self._pool.wait} s.{last}")

    def adopt(self, run_id: str) -> bool:
        """Take over a Job that an earlier process created. Return whether its lane is still running."""
        self._run_id = run_id
        return bool(self._pods.look_up(run_id)) and self.state("lane").running

    def put(self, role: Role, folder: str, archive: IO[bytes]) -> None:
        """Unpack a tar archive into an existing folder of a container, and verify its hash."""
        digest, size = hashlib.file_digest(archive, "sha256").hexdigest(), archive.tell()  # type: ignore[call-overload]

        def send(channel: Channel) -> None:
            archive.seek(0)
            channel.send(archive)
            channel.receive(answer := io.BytesIO())
            if answer.getvalue() != digest.encode():
                raise DroppedError("what arrived has not the hash of what was sent")

        self._transfer(role, ["put", folder, str(size), digest], send)

    def get(self, role: Role, path: str) -> Iterator[bytes]:
        """Yield a tar archive of a file or folder in a container, once all of it has arrived and is verified."""
        with tempfile.TemporaryFile() as spool:
            self._fetch(role, ["get", path], spool)
            if not spool.tell():
                raise FileNotFoundError(path)
            spool.seek(0)
            yield from iter(lambda: spool.read(1 << 20), b"")

    def exec(self, role: Role, command: Sequence[str]) -> Iterator[bytes]:
        """Run a command in a container, and yield its standard output until it ends or the pod is lost."""

        def check_containers() -> None:
            self._check(role)
            self._check("sidecar")
            self._check("guard")

        with suppress(LostError), closing(self._open(role, ["run", *command], check_containers)) as channel:
            yield from channel.output()

    def state(self, role: Role) -> State:
        """Return a container's state. Raise LostError if the cluster removed the lane, or its sidecar has ended."""
        if self._run_id is None:
            return State(running=False, last_output="The Job was removed.")
        try:
            self._fetch(role, ["ending"], ending := io.BytesIO())
        except LostError:
            if self.pod and not loss_of(self.pod) and (ended := end_of(self.pod, role)):
                return ended
            raise
        if not ending.tell():
            self._check("sidecar")
            return State(running=True)
        with suppress(ValueError, TypeError):  # The pack can write that file too.
            code, output, *oom_killed = json.loads(ending.getvalue())  # An older Job has no third item.
            self._runner_out_of_memory |= role == "lane" and any(oom_killed)
            return State(False, int(code), any(oom_killed), str(output))
        return State(running=False)

    def cut_network(self) -> str | None:
        """Block the lane's traffic by a network policy. Return None, or the reason why that is not confirmed."""
        return self.network.cut()

    def restore_network(self) -> str | None:
        """Allow the lane's traffic again. Return None, or the reason why that failed."""
        return self.network.restore()

    def stop(self) -> None:
        """Delete the Job, and wait a short time for its pod to be removed."""
        if (run_id := self._run_id) is None:
            return
        try:
            self.network.close()
            remove_job(self._api, job_name(run_id))
            if self.pod and not node_is_lost(self.pod):
                self._pods.wait(lambda: self.pod and self.pod.get(GONE), _REMOVAL_SECONDS)
        finally:
            self._run_id = None
            self._pods.forget(run_id)

    def files_under(self, folder: str, most: int) -> list[str]:
        """List the files under a folder of the lane. The listing stops soon after `most` files."""
        self._fetch("lane", ["files", folder, str(most)], listing := io.BytesIO())
        return list(json.loads(listing.getvalue()))

    def image_of(self, role: Role) -> str:
        """Return a container's image as the node names it: `repository@sha256:...`, or an id."""
        return str(containers_of(self.pod or {})[role]["imageID"]).rpartition("://")[2]

    def was_preempted(self) -> bool:
        """Return whether the pod was removed for other work: by the scheduler, or by a queue that suspends its Job."""
        if not (self._run_id and self.pod and loss_of(self.pod)):
            return False
        with suppress(DroppedError, RefusedError):
            if self._api.once("GET", f"jobs/{job_name(self._run_id)}")["spec"].get("suspend"):
                return True
        return was_preempted(self.pod)

    @property
    def node(self) -> str:
        """The name of the node that the pod runs on."""
        return str((self.pod or {})["spec"]["nodeName"])

    @property
    def ran_out_of_memory(self) -> bool:
        """Whether the kernel killed the runner for lack of memory, so that the runner could not report it.

        The kernel kills the runner alone or, under cgroup v2, the whole lane.
        """
        ended = self.pod and end_of(self.pod, "lane")
        return self._runner_out_of_memory or bool(ended and ended.out_of_memory)

    @property
    def pod(self) -> Document | None:
        """The latest known state of the Job's pod, or None if it has no pod yet."""
        return self._pods.latest(self._run_id or "")

    def _check(self, role: Role) -> None:
        if self._run_id is None:
            raise LostError("The Job was removed.")
        if self.pod and (loss := loss_of(self.pod)):
            raise LostError(loss)
        if self.pod and (ended := end_of(self.pod, role)):
            how = "ran out of memory" if ended.out_of_memory else f"ended with code {ended.exit_code}"
            last = ended.last_output.strip().splitlines()[-1:]
            raise LostError(" ".join([f"The {role} container {how}.", *last]))

    def _fetch(self, role: Role, words: list[str], into: IO[bytes]) -> None:
        def receive(channel: Channel) -> None:
            into.seek(0)
            into.truncate()
            channel.receive(into)

        self._transfer(role, words, receive)

    def _transfer(self, role: Role, words: list[str], transfer: Callable[[Channel], None]) -> None:
        pauses = wait_incrementing(_POLL_SECONDS, _POLL_SECONDS)
        try:
            for attempt in retrying(stop=stop_after_attempt(_MOST_TRANSFERS), wait=pauses):
                with attempt, closing(self._open(role, words, lambda: self._check(role))) as channel:
                    transfer(channel)
        except DroppedError as error:
            self._check(role)
            raise LostError(f"A transfer to or from the pod failed {_MOST_TRANSFERS} times: {error}.") from None

    def _open(self, role: Role, words: list[str], check: Callable[[], None]) -> Channel:
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            check()
            try:
                name = (self.pod or {})["metadata"]["name"]
                return Channel(self._api.exec(name, role, [*program("transfer"), *words]), check)
            except DroppedError as error:
                if time.monotonic() > deadline:
                    raise LostError(f"The pod can't be reached: {error}.") from None
            self._api.while_waiting()
            time.sleep(2 * _POLL_SECONDS)
