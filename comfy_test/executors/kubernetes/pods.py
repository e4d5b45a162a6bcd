"""The latest state of this process's pods, from one watch that they all share."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from comfy_test.executors.engine import MANAGED, RUN
from comfy_test.executors.kubernetes.api import Api, Document, DroppedError, RefusedError

OURS = f"{MANAGED}=true"
GONE = "gone"
"""A key that a pod's last state gets when the pod is no more."""


class Pods:
    """Only states count, not changes. So after a dropped watch, a new list makes up for all that was missed."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._latest: dict[str, Document | None] = {}
        self._changed = threading.Condition()
        self._closed = False
        version = self._take(api.call("GET", "pods", labelSelector=OURS))
        threading.Thread(target=self._watch, args=[version], daemon=True).start()

    def expect(self, run_id: str) -> None:
        with self._changed:
            self._latest.setdefault(run_id, None)

    def look_up(self, run_id: str) -> Document | None:
        """For a pod that is older than the interest in it."""
        self.expect(run_id)
        found = self._api.call("GET", "pods", labelSelector=f"{RUN}={run_id}")["items"]
        with self._changed:
            self._latest[run_id] = self._latest[run_id] or next(iter(found), None)
            return self._latest[run_id]

    def forget(self, run_id: str) -> None:
        with self._changed:
            self._latest.pop(run_id, None)

    def latest(self, run_id: str) -> Document | None:
        return self._latest.get(run_id)

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(condition, seconds))

    def close(self) -> None:
        self._closed = True

    def _watch(self, version: str | None) -> None:
        while not self._closed:
            with suppress(DroppedError, RefusedError):
                version = version or self._take(self._api.once("GET", "pods", labelSelector=OURS))
                for event in self._api.watch("pods", labelSelector=OURS, resourceVersion=version):
                    if event["type"] == "ERROR" or self._closed:
                        break
                    self._note(event["object"] | {GONE: event["type"] == "DELETED"})
            version = None
            time.sleep(0.5)

    def _take(self, listing: Document) -> str:
        present = {pod["metadata"]["uid"] for pod in listing["items"]}
        with self._changed:
            absent = [pod for pod in self._latest.values() if pod and pod["metadata"]["uid"] not in present]
        for pod in (*listing["items"], *(pod | {GONE: True} for pod in absent)):
            self._note(pod)
        return str(listing["metadata"]["resourceVersion"])

    def _note(self, pod: Document) -> None:
        run_id = pod["metadata"]["labels"].get(RUN)
        with self._changed:
            # A pod that replaces the first has none of its files.
            if run_id in self._latest and (self._latest[run_id] or pod)["metadata"]["uid"] == pod["metadata"]["uid"]:
                self._latest[run_id] = pod
                self._changed.notify_all()
