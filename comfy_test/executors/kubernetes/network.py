"""Blocks a lane's network traffic by setting a label that a network policy selects, and tests that this worked.

Only the cluster's network plugin can enforce a policy. So the test uses a *beacon*: a small pod on the lane's node that
only accepts connections. If the lane could reach the beacon and no longer can, its traffic is blocked.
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
_FAILURES_NEEDED = 3
_POLL_SECONDS = 0.25
PORT = 8190
NOT_ENFORCED = "the cluster does not enforce the network policies of `comfy-test k8s manifests`"
_SERVER_CODE = f"import socket\nserver = socket.create_server(('', {PORT}))\nwhile True: server.accept()[0].close()"
_CLIENT_CODE = f"import socket, sys; s = socket.socket(); s.settimeout(1); print(s.connect_ex((sys.argv[1], {PORT})))"
_INHERITED_KEYS = ("nodeName", "tolerations", "securityContext", "imagePullSecrets", "automountServiceAccountToken")
_RESOURCES = {"cpu": "10m", "memory": "48Mi"}


class Network:
    """Blocks and restores the network traffic of one lane."""

    def __init__(self, api: Api, lane: KubernetesExecutor, another: Callable[[], KubernetesExecutor]) -> None:
        self._api, self._lane, self._another = api, lane, another
        self._beacon: KubernetesExecutor | None = None
        self._address: str | None = None
        self._unconfirmed: str | None = None

    def cut(self) -> str | None:
        """Block the lane's traffic. Return None, or the reason why that is not confirmed.

        The label is set even without confirmation. A test that has failed once is not waited for again.
        """
        why_not = self._unconfirmed or self._find_beacon()
        self._label("cut")
        if not (why_not or self._wait_for_access(False)):
            why_not = NOT_ENFORCED
        elif not why_not and not (self._beacon and self._reaches(self._beacon)):
            why_not = "the cut can't be confirmed: its beacon has ended"
        self._unconfirmed = why_not
        return why_not

    def assume_not_enforced(self) -> None:
        """Skip the test of each later cut, because another lane has found that the cluster enforces no policy."""
        self._unconfirmed = NOT_ENFORCED

    def restore(self) -> str | None:
        """Allow the lane's traffic again. Return None, or the reason why that failed."""
        self._label(None)
        is_back = self._unconfirmed or not self._address or self._wait_for_access(True)
        return None if is_back else "the lane still can't reach its beacon"

    def close(self) -> None:
        """Delete the beacon's Job, if there is one."""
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
        return None if self._wait_for_access(True) else "the cut can't be confirmed: the lane never reached its beacon"

    def _reaches(self, caller: KubernetesExecutor) -> bool | None:
        """Return whether a pod can connect to the beacon, or None if the pod gave no answer, which proves nothing."""
        self._address = self._address or ((self._beacon and self._beacon.pod) or {}).get("status", {}).get("podIP")
        output = b"".join(caller.exec("lane", call(self._address))).strip() if self._address else b""
        return output == b"0" if output else None

    def _wait_for_access(self, wanted: bool) -> bool:
        """Wait until the lane's access to the beacon is as wanted, and return whether it became so in time.

        A policy takes a moment to apply. One connection proves access, but only several failures in a row prove none.
        """
        deadline, in_a_row = time.monotonic() + _POLICY_SECONDS, 0
        while in_a_row < (1 if wanted else _FAILURES_NEEDED) and (in_a_row or time.monotonic() < deadline):
            self._api.while_waiting()
            in_a_row = in_a_row + 1 if self._reaches(self._lane) == wanted else 0
            time.sleep(0 if in_a_row else _POLL_SECONDS)
        return bool(in_a_row)

    def _label(self, network: str | None) -> None:
        name = (self._lane.pod or {})["metadata"]["name"]
        self._api.call("PATCH", f"pods/{name}", {"metadata": {"labels": {NETWORK: network}}})


def call(address: str) -> list[str]:
    """Return a command that prints 0 if it can connect to the beacon, or else the error's number."""
    return [PYTHON, "-I", "-S", "-c", _CLIENT_CODE, address]


def beacon_job(lane: Document) -> Document:
    """Return the manifest of a lane's beacon.

    The beacon runs on the lane's node, which already has the image. The lane's Job owns it, so both are deleted
    together.
    """
    about, own = lane["metadata"], lane["spec"]["containers"][0]
    run_id = f"{about['labels'][RUN]}-beacon"
    labels = {MANAGED: "true", RUN: run_id, NETWORK: "beacon"}
    owners = [{key: owner[key] for key in ("apiVersion", "kind", "name", "uid")} for owner in about["ownerReferences"]]
    container = {key: own[key] for key in ("name", "image", "imagePullPolicy", "securityContext")} | {
        "command": [PYTHON, "-I", "-S", "-c", _SERVER_CODE],
        "resources": {"requests": _RESOURCES, "limits": _RESOURCES | {"cpu": "1"}},
    }
    spec = {key: lane["spec"][key] for key in _INHERITED_KEYS if key in lane["spec"]}
    spec |= {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job_name(run_id), "labels": labels, "ownerReferences": owners},
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": spec}},
    }
