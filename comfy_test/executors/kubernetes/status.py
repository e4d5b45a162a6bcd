"""Watches the state of pods, and interprets it: whether a pod is running, why it waits, or why it was lost."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from comfy_test.executors.base import Role, State
from comfy_test.executors.docker.engine import MANAGED, RUN
from comfy_test.executors.kubernetes.api import Api, Document, DroppedError, RefusedError

_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed")
_NO_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "ImageInspectError")
_KILLED = 137
OURS = f"{MANAGED}=true"
GONE = "gone"
"""A key that is set in a pod's last known state when the pod has been deleted."""


def containers_of(pod: Document) -> dict[str, Document]:
    """Return the statuses of a pod's lane, sidecar and guard containers, by name."""
    status = pod.get("status", {})
    listed = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return {each["name"]: each for each in listed if each["name"] in ("lane", "sidecar", "guard")}


def is_up(pod: Document) -> bool:
    """Return whether the lane and the pod's other containers are all running."""
    containers = containers_of(pod)
    return "lane" in containers and all("running" in each["state"] for each in containers.values())


def why_unscheduled(pod: Document) -> str | None:
    """Return a message that says why a pod has no node yet, or None if it has one or no cause is known."""
    if pod["spec"].get("nodeName"):
        return None
    scheduled = _condition(pod, "PodScheduled")
    # The rest of the message describes a preemption that the scheduler considered.
    cause = scheduled.get("message", "").partition(" preemption:")[0].partition(" no new claims")[0].rstrip(".")
    if scheduled.get("reason") == "SchedulingGated":
        return "Waiting in the cluster's queue"
    limits = pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
    if any(f"Insufficient {name}" in cause for name in limits if "/" in name):
        return f"Waiting for a GPU: none is free ({cause})"
    return f"Waiting for a node: {cause}" if cause else None


def loss_of(pod: Document) -> str | None:
    """Return a message that says why the lane can't be reached any more, or None if nothing is wrong."""
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
        return _eviction_message("evicted", _cause(disruption))
    if pod.get(GONE) or pod["metadata"].get("deletionTimestamp"):
        return "The pod was deleted before the run was over: by somebody, by a queue, or at the pool's `deadline`."
    if status.get("phase") == "Failed" and status.get("reason"):
        return _eviction_message("evicted" if status["reason"] == "Evicted" else "rejected", _cause(status))
    if node_is_lost(pod):
        return f"The node {node} was lost: it no longer reports to the cluster."
    return next(filter(None, map(_why_never_started, containers_of(pod).values())), None)


def was_preempted(pod: Document) -> bool:
    """Return whether the scheduler removed a pod to make room for one of a higher priority."""
    disruption = _condition(pod, "DisruptionTarget")
    return (disruption.get("status"), disruption.get("reason")) == ("True", "PreemptionByScheduler")


def lacks_an_image(pod: Document) -> bool:
    """Return whether the node can't get the image of one of the pod's containers."""
    reasons = (each["state"].get("waiting", {}).get("reason") for each in containers_of(pod).values())
    return any(reason in (*_NO_IMAGE, "ErrImageNeverPull") for reason in reasons)


def node_is_lost(pod: Document) -> bool:
    """Return whether the pod's node has stopped reporting to the cluster."""
    # A node's own report changes both conditions. When a node stops reporting, the controller changes only the first.
    ready, containers_ready = (_condition(pod, name) for name in ("Ready", "ContainersReady"))
    unready = ready.get("status") == "False" and ready.get("reason") != "ReadinessGatesNotReady"
    return pod.get("status", {}).get("phase") == "Unknown" or (unready and containers_ready.get("status") == "True")


def end_of(pod: Document, role: Role) -> State | None:
    """Return how a container ended, or None if it has not. A sidecar counts as ended even if it was restarted."""
    container = containers_of(pod).get(role, {})
    ended = container.get("lastState", {}).get("terminated") or container.get("state", {}).get("terminated")
    if not ended:
        return None
    killed = ended.get("reason") == "OOMKilled" and ended["exitCode"] == _KILLED
    return State(False, ended["exitCode"], killed, ended.get("message", ""))


def _why_never_started(container: Document) -> str | None:
    waiting = container["state"].get("waiting", {})
    reason, image = waiting.get("reason"), container["image"]
    if reason == "ErrImageNeverPull":
        return f"The node lacks the image {image}. Load it there, or name a `registry` in the pool file."
    if reason in _NO_IMAGE and "QPS exceeded" not in waiting.get("message", ""):
        return (
            f"The image {image} can't be pulled. Push it with `comfy-test docker push`, and check the pool's "
            f"`registry` and `pull_secret`. The node reports: {_cause(waiting)}."
        )
    return f"The {container['name']} container can't be started ({_cause(waiting)})." if reason in _NO_START else None


def _condition(pod: Document, name: str) -> Document:
    return next((each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == name), {})


def _eviction_message(how: str, cause: str) -> str:
    advice = " Raise `ephemeral-storage` under the pool's `resources`." if "ephemeral" in cause else ""
    return f"The pod was {how} ({cause}).{advice}"


def _cause(part: Document) -> str:
    return " ".join(str(part.get("message") or part.get("reason")).split()).rstrip(".")


class Pods:
    """The latest state of this process's pods, from one watch that they all share.

    Only states are kept, not changes. So after a dropped watch, a new listing replaces all the events that were missed.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._latest: dict[str, Document | None] = {}
        self._changed = threading.Condition()
        self._closed = False
        self._last_ended = 0.0
        version = self._store_listing(api.call("GET", "pods", labelSelector=OURS))
        threading.Thread(target=self._watch, args=[version], daemon=True).start()

    def expect(self, run_id: str) -> None:
        """Start keeping the state of a run's pod."""
        with self._changed:
            self._latest.setdefault(run_id, None)

    def look_up(self, run_id: str) -> Document | None:
        """Start keeping the state of a run's pod that may already exist, and return that state."""
        self.expect(run_id)
        found = self._api.call("GET", "pods", labelSelector=f"{RUN}={run_id}")["items"]
        with self._changed:
            self._latest[run_id] = self._latest[run_id] or next(iter(found), None)
            return self._latest[run_id]

    def forget(self, run_id: str) -> None:
        """Stop keeping the state of a run's pod."""
        with self._changed:
            self._latest.pop(run_id, None)

    def latest(self, run_id: str) -> Document | None:
        """Return the latest known state of a run's pod, or None if no pod has been seen."""
        return self._latest.get(run_id)

    @property
    def queue_moved(self) -> float:
        """The last time at which the queue was seen to move, on the monotonic clock.

        It moves while a pod of this process runs, and whenever any of comfy-test's pods leaves a node.
        """
        with self._changed:
            running = any(pod and not pod.get(GONE) and is_up(pod) for pod in self._latest.values())
            return time.monotonic() if running else self._last_ended

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Wait until the condition holds or the time is over, and return whether it holds."""
        with self._changed:
            return bool(self._changed.wait_for(condition, seconds))

    def close(self) -> None:
        """Stop watching the pods."""
        self._closed = True

    def _watch(self, version: str | None) -> None:
        while not self._closed:
            with suppress(DroppedError, RefusedError):
                version = version or self._store_listing(self._api.once("GET", "pods", labelSelector=OURS))
                for event in self._api.watch("pods", labelSelector=OURS, resourceVersion=version):
                    if event["type"] == "ERROR" or self._closed:
                        break
                    self._store(event["object"] | {GONE: event["type"] == "DELETED"})
            version = None
            time.sleep(0.5)

    def _store_listing(self, listing: Document) -> str:
        present = {pod["metadata"]["uid"] for pod in listing["items"]}
        with self._changed:
            absent = [pod for pod in self._latest.values() if pod and pod["metadata"]["uid"] not in present]
        for pod in (*listing["items"], *(pod | {GONE: True} for pod in absent)):
            self._store(pod)
        return str(listing["metadata"]["resourceVersion"])

    def _store(self, pod: Document) -> None:
        run_id = pod["metadata"]["labels"].get(RUN)
        with self._changed:
            if pod.get(GONE) and pod["spec"].get("nodeName"):
                self._last_ended = time.monotonic()
            # A pod that replaces the first has none of its files.
            if run_id in self._latest and (self._latest[run_id] or pod)["metadata"]["uid"] == pod["metadata"]["uid"]:
                self._latest[run_id] = pod
                self._changed.notify_all()
