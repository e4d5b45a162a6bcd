"""Finds out why a Job has not started yet."""

from __future__ import annotations

import time
from http import HTTPStatus

from comfy_test.errors import BrokenError
from comfy_test.executors.kubernetes.api import Api, Document, RefusedError
from comfy_test.executors.kubernetes.manifest import job_name
from comfy_test.executors.kubernetes.status import (
    why_unscheduled,
)

_FIRST_POLL_SECONDS = 1.5
_LONGEST_POLL_SECONDS = 15
_TEMPORARY_CAUSES = ("exceeded quota", "failed calling webhook", "serviceaccount", "status unknown for quota")


class LostError(BrokenError):
    """The cluster has removed the lane, or can't start it. A new pod may succeed."""


class Reasons:
    """Finds the reason why a Job is waiting.

    When the pod's own state gives no reason, it asks the API server, and it asks less often as the wait gets longer.
    """

    def __init__(self, api: Api, run_id: str) -> None:
        self._api, self._name = api, job_name(run_id)
        self._gap = _FIRST_POLL_SECONDS
        self._due = time.monotonic() + self._gap

    def now(self, pod: Document | None) -> str | None:
        """Return the current reason for the wait, or None if there is nothing new to report."""
        if pod and not pod["spec"].get("nodeName"):
            return why_unscheduled(pod)
        if time.monotonic() < self._due:
            return None
        self._gap = min(self._gap * 1.5, _LONGEST_POLL_SECONDS)
        self._due = time.monotonic() + self._gap
        return self._on_the_node(pod) if pod else self._with_no_pod()

    def _with_no_pod(self) -> str | None:
        try:
            job = self._api.call("GET", f"jobs/{self._name}")
        except RefusedError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                raise LostError("The Job was deleted before it started.") from None
            raise
        if job["spec"].get("suspend"):
            return "Waiting in the cluster's queue"
        if (event := self._last_event(self._name)).get("reason") != "FailedCreate":
            return None
        cause = event["message"].partition("is forbidden: ")[2] or event["message"]
        if any(sign in cause for sign in _TEMPORARY_CAUSES):
            return f"Waiting for the namespace: {cause}"
        raise BrokenError(f"The cluster makes no pod for the Job: {cause.rstrip('.')}. Check the pool file.")

    def _on_the_node(self, pod: Document) -> str | None:
        event, node = self._last_event(pod["metadata"]["name"]), pod["spec"]["nodeName"]
        if event.get("reason") == "Pulling":
            return f"Waiting for the node {node}, which is pulling {event['message'].partition(' image ')[2]}"
        trouble = event.get("type") == "Warning" and event.get("reason") != "FailedScheduling"
        return f"Waiting for the node {node}: {event['message']}" if trouble else None

    def _last_event(self, name: str) -> Document:
        events = self._api.call("GET", "events", fieldSelector=f"involvedObject.name={name}")["items"]
        # Times are in whole seconds. Names end in the time of the first occurrence, in nanoseconds.
        return dict(max(events, key=lambda e: (e.get("lastTimestamp") or "", e["metadata"]["name"]), default={}))
