"""Lists and removes comfy-test's Jobs on a cluster, whichever process created them."""

from __future__ import annotations

import time
from dataclasses import dataclass
from http import HTTPStatus

from tenacity import stop_after_attempt, wait_fixed

from comfy_test.errors import ConfigError
from comfy_test.executors.docker.engine import RUN
from comfy_test.executors.kubernetes.api import Api, Document, DroppedError, RefusedError, retrying
from comfy_test.executors.kubernetes.manifest import LANE, NETWORK, OWNER, PACK, SWEEP, label_value
from comfy_test.executors.kubernetes.status import OURS, is_up, loss_of, why_unscheduled

_REMOVAL_TRIES = 10


@dataclass(frozen=True)
class Listed:
    """A summary of one of comfy-test's Jobs."""

    name: str
    run_id: str
    pack: str
    lane: str
    state: str
    """One of queued, waiting, running and finished."""
    detail: str
    node: str | None
    created: str
    sweep: str
    owner: str


def our_jobs(api: Api, sweep: str | None = None, owner: str | None = None) -> list[Listed]:
    """Return comfy-test's Jobs in the namespace, oldest first. `sweep` and `owner` select among them."""
    if any(value is not None and not label_value(value) for value in (sweep, owner)):
        raise ConfigError("--sweep and --owner need a name with a letter or a digit from ASCII.")
    chosen = [f"{label}={label_value(value)}" for label, value in ((SWEEP, sweep), (OWNER, owner)) if value is not None]
    pods = {pod["metadata"]["labels"].get(RUN): pod for pod in api.call("GET", "pods", labelSelector=OURS)["items"]}
    jobs = api.call("GET", "jobs", labelSelector=",".join([OURS, RUN, f"{NETWORK}!=beacon", *chosen]))["items"]
    listed = (_listed(job, pods.get(job["metadata"]["labels"][RUN])) for job in jobs)
    return sorted(listed, key=lambda job: (job.created, job.name))


def remove_job(api: Api, name: str) -> None:
    """Delete a Job and its pod. This can't be interrupted, so it stops retrying sooner than other requests do."""
    repeat = retrying(stop=stop_after_attempt(_REMOVAL_TRIES), wait=wait_fixed(1))
    try:
        repeat(api.once, "DELETE", f"jobs/{name}", propagationPolicy="Background")
    except RefusedError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    except DroppedError as error:
        raise api.unreachable(error) from None


def wait_for_pods_to_go(api: Api, run_ids: set[str], seconds: float) -> list[str]:
    """Wait until the pods of these runs are removed. Return the names of those that remain at the time limit."""
    deadline = time.monotonic() + seconds
    while True:
        pods = (pod["metadata"] for pod in api.call("GET", "pods", labelSelector=OURS)["items"])
        left = [pod["name"] for pod in pods if pod["labels"].get(RUN) in run_ids]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.5)


def _listed(job: Document, pod: Document | None) -> Listed:
    about, notes = job["metadata"], job["metadata"].get("annotations", {})
    conditions = [each for each in job["status"].get("conditions", ()) if each["status"] == "True"]
    finished = any(each["type"] in ("Complete", "Failed") for each in conditions)
    unstarted = "queued" if job["spec"].get("suspend") else "waiting"
    return Listed(
        name=about["name"],
        run_id=about["labels"][RUN],
        pack=notes.get(PACK, ""),
        lane=notes.get(LANE, ""),
        state="finished" if finished else "running" if pod and is_up(pod) else unstarted,
        detail=(loss_of(pod) or why_unscheduled(pod) or "") if pod else "",
        node=pod["spec"].get("nodeName") if pod else None,
        created=about["creationTimestamp"],
        sweep=about["labels"].get(SWEEP, ""),
        owner=about["labels"].get(OWNER, ""),
    )
