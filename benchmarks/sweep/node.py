"""Stands in for the Job controller and a node: each Job gets a pod that is said to run, until the Job is deleted."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comfy_test.errors import BrokenError
from comfy_test.executors.kubernetes.api import Api, Document, DroppedError


@contextmanager
def playing_the_node(kubeconfig: str) -> Iterator[None]:
    api, over = Api(Path(kubeconfig)), threading.Event()
    api.call("POST", "serviceaccounts", {"metadata": {"name": "default"}})

    def play(version: str) -> None:
        with suppress(DroppedError, BrokenError):
            while not over.is_set():
                for event in api.watch("jobs", resourceVersion=version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    _answer(api, event["type"], event["object"])

    threading.Thread(target=play, args=[api.call("GET", "jobs")["metadata"]["resourceVersion"]], daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _answer(api: Api, change: str, job: Document) -> None:
    name, template = job["metadata"]["name"], job["spec"]["template"]
    if change == "DELETED":
        api.call("DELETE", f"pods/{name}", gracePeriodSeconds="0")
    elif change == "ADDED":
        spec = template["spec"] | {"nodeName": "stand-in"}
        pod = api.call("POST", "pods", {"metadata": template["metadata"] | {"name": name}, "spec": spec})
        lane = {"name": "lane", "image": "stand-in", "imageID": "sha256:0", "state": {"running": {}}}
        pod["status"] |= {"phase": "Running", "containerStatuses": [lane]}
        api.call("PUT", f"pods/{name}/status", pod)
