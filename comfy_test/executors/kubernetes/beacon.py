"""A small pod beside a lane that only listens. A lane that could reach it, and no longer can, is cut off."""

from __future__ import annotations

from comfy_test.executors.engine import MANAGED, RUN
from comfy_test.executors.kubernetes.api import Document
from comfy_test.executors.kubernetes.manifest import NETWORK, PYTHON, job_name

PORT = 8190
_LISTENS = f"import socket\nserver = socket.create_server(('', {PORT}))\nwhile True: server.accept()[0].close()"
_CALLS = f"import socket, sys; s = socket.socket(); s.settimeout(1); print(s.connect_ex((sys.argv[1], {PORT})))"
_FROM_THE_LANE = ("nodeName", "tolerations", "securityContext", "imagePullSecrets", "automountServiceAccountToken")
_LITTLE = {"cpu": "10m", "memory": "48Mi"}


def call(address: str) -> list[str]:
    """A command that prints 0 if the beacon answers, else the number of the error."""
    return [PYTHON, "-I", "-S", "-c", _CALLS, address]


def beacon_job(lane: Document) -> Document:
    """On the lane's node, which has its image; and owned by its Job, with which it goes."""
    about, own = lane["metadata"], lane["spec"]["containers"][0]
    run_id = f"{about['labels'][RUN]}-beacon"
    labels = {MANAGED: "true", RUN: run_id, NETWORK: "beacon"}
    owners = [{key: owner[key] for key in ("apiVersion", "kind", "name", "uid")} for owner in about["ownerReferences"]]
    container = {key: own[key] for key in ("name", "image", "imagePullPolicy", "securityContext")} | {
        "command": [PYTHON, "-I", "-S", "-c", _LISTENS],
        "resources": {"requests": _LITTLE, "limits": _LITTLE | {"cpu": "1"}},
    }
    spec = {key: lane["spec"][key] for key in _FROM_THE_LANE if key in lane["spec"]}
    spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job_name(run_id), "labels": labels, "ownerReferences": owners},
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }
