"""What a pod's state means: that it is up, why it waits, or what has befallen it."""

from __future__ import annotations

from comfy_test.executors.base import Role, State
from comfy_test.executors.kubernetes.api import Document
from comfy_test.executors.kubernetes.manifest import GPU
from comfy_test.executors.kubernetes.pods import GONE

_NO_IMAGE = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable", "SignatureValidationFailed")
_NO_START = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError", "ImageInspectError")
_KILLED = 137


def containers_of(pod: Document) -> dict[str, Document]:
    status = pod.get("status", {})
    listed = (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()))
    return {each["name"]: each for each in listed if each["name"] in ("lane", "sidecar", "guard")}


def is_up(pod: Document) -> bool:
    containers = containers_of(pod)
    return "lane" in containers and all("running" in each["state"] for each in containers.values())


def why_unscheduled(pod: Document) -> str | None:
    if pod["spec"].get("nodeName"):
        return None
    scheduled = _condition(pod, "PodScheduled")
    # What follows is the scheduler's account of a preemption that it thought of.
    cause = scheduled.get("message", "").partition(" preemption:")[0].partition(" no new claims")[0].rstrip(".")
    if scheduled.get("reason") == "SchedulingGated":
        return "Waiting in the cluster's queue"
    if f"Insufficient {GPU}" in cause:
        return f"Waiting for a GPU: none is free ({cause})"
    return f"Waiting for a node: {cause}" if cause else None


def loss_of(pod: Document) -> str | None:
    """What the cluster has done that leaves the lane out of reach."""
    status, node = pod.get("status", {}), pod["spec"].get("nodeName")
    if (disruption := _condition(pod, "DisruptionTarget")).get("status") == "True":
        return _turned_out("evicted", _cause(disruption))
    if pod.get(GONE) or pod["metadata"].get("deletionTimestamp"):
        return "The pod was deleted before the run was over: by somebody, by a queue, or at the pool's `deadline`."
    if status.get("phase") == "Failed" and status.get("reason"):
        return _turned_out("evicted" if status["reason"] == "Evicted" else "turned out", _cause(status))
    if node_is_lost(pod):
        return f"The node {node} was lost: it no longer reports to the cluster."
    return next(filter(None, map(_why_never_started, containers_of(pod).values())), None)


def node_is_lost(pod: Document) -> bool:
    # A node's own report changes both. The controller that misses a node changes only the first.
    ready, containers_ready = (_condition(pod, name) for name in ("Ready", "ContainersReady"))
    unready = ready.get("status") == "False" and ready.get("reason") != "ReadinessGatesNotReady"
    return pod.get("status", {}).get("phase") == "Unknown" or (unready and containers_ready.get("status") == "True")


def end_of(pod: Document, role: Role) -> State | None:
    """The sidecar's first end stands, though the cluster starts it again."""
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
            f"The image {image} can't be pulled ({_cause(waiting)}). Push it with `comfy-test docker push`, and "
            "check the pool's `registry` and `pull_secret`."
        )
    return f"The {container['name']} container can't be started ({_cause(waiting)})." if reason in _NO_START else None


def _condition(pod: Document, name: str) -> Document:
    return next((each for each in pod.get("status", {}).get("conditions", ()) if each["type"] == name), {})


def _turned_out(how: str, cause: str) -> str:
    advice = " Raise `ephemeral-storage` under the pool's `resources`." if "ephemeral" in cause else ""
    return f"The pod was {how} ({cause}).{advice}"


def _cause(part: Document) -> str:
    return " ".join(str(part.get("message") or part.get("reason")).split()).rstrip(".")
