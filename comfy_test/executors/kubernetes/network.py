"""Cuts a lane off by a label. Whether a policy then holds is up to the cluster's network plugin, so it is tried.

A small pod beside a lane that only listens. A lane that could reach it, and no longer can, is cut off.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.docker.engine import MANAGED, RUN
from comfy_test.executors.kubernetes.api import Api, Document
from comfy_test.executors.kubernetes.manifest import NETWORK, PYTHON, job_name

if TYPE_CHECKING:
    from comfy_test.executors.kubernetes.executor import KubernetesExecutor


_BEACON_SECONDS = 60
_POLICY_SECONDS = 10
_SILENCES = 3
_POLL_SECONDS = 0.25
PORT = 8190
_LISTENS = f"import socket\nserver = socket.create_server(('', {PORT}))\nwhile True: server.accept()[0].close()"
_CALLS = f"import socket, sys; s = socket.socket(); s.settimeout(1); print(s.connect_ex((sys.argv[1], {PORT})))"
_FROM_THE_LANE = ("nodeName", "tolerations", "securityContext", "imagePullSecrets", "automountServiceAccountToken")
_LITTLE = {"cpu": "10m", "memory": "48Mi"}


class Network:
    def __init__(self, api: Api, lane: KubernetesExecutor, another: Callable[[], KubernetesExecutor]) -> None:
        self._api, self._lane, self._another = api, lane, another
        self._beacon: KubernetesExecutor | None = None
        self._address: str | None = None
        self._unconfirmed: str | None = None

    def cut(self) -> str | None:
        """The label is set even if it can't be seen to hold. What has failed once is not waited for again."""
        why_not = self._unconfirmed or self._find_beacon()
        self._label("cut")
        if not (why_not or self._comes_to_reach(False)):
            why_not = "the cluster does not enforce the network policies of `comfy-test k8s manifests`"
        elif not why_not and not (self._beacon and self._reaches(self._beacon)):
            why_not = "the cut can't be confirmed: its beacon has ended"
        self._unconfirmed = why_not
        return why_not

    def restore(self) -> str | None:
        self._label(None)
        is_back = self._unconfirmed or not self._address or self._comes_to_reach(True)
        return None if is_back else "the lane still can't reach its beacon"

    def close(self) -> None:
        if self._beacon:
            self._beacon.stop()

    def _find_beacon(self) -> str | None:
        if self._beacon is None:
            job, self._beacon = beacon_job(self._lane.pod or {}), self._another()
            try:
                self._beacon.submit_job(job["metadata"]["labels"][RUN], job)
                self._beacon.wait_for_start(lambda _: None, _BEACON_SECONDS)
            except (BrokenError, ConfigError) as error:
                return f"the cut can't be confirmed: its beacon did not start ({str(error).rstrip('.')})"
        return None if self._comes_to_reach(True) else "the cut can't be confirmed: the lane never reached its beacon"

    def _reaches(self, caller: KubernetesExecutor) -> bool | None:
        """None if the pod gave no answer, which shows nothing."""
        self._address = self._address or ((self._beacon and self._beacon.pod) or {}).get("status", {}).get("podIP")
        said = b"".join(caller.exec("lane", call(self._address))).strip() if self._address else b""
        return said == b"0" if said else None

    def _comes_to_reach(self, wanted: bool) -> bool:
        """A policy takes a moment. One answer shows a way, but it takes several silences to show none."""
        deadline, in_a_row = time.monotonic() + _POLICY_SECONDS, 0
        while in_a_row < (1 if wanted else _SILENCES) and (in_a_row or time.monotonic() < deadline):
            self._api.while_waiting()
            in_a_row = in_a_row + 1 if self._reaches(self._lane) == wanted else 0
            time.sleep(0 if in_a_row else _POLL_SECONDS)
        return bool(in_a_row)

    def _label(self, network: str | None) -> None:
        name = (self._lane.pod or {})["metadata"]["name"]
        self._api.call("PATCH", f"pods/{name}", {"metadata": {"labels": {NETWORK: network}}})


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
