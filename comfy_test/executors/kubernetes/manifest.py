"""Builds the Job manifest for a lane. The manifest meets the restricted Pod Security level."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from comfy_test.executors.base import DRIVER_CAPABILITIES, Pod
from comfy_test.executors.docker.engine import MANAGED, RUN
from comfy_test.executors.kubernetes.patch import patched
from comfy_test.executors.kubernetes.pool import Placement, Pool, Resources, amount_in
from comfy_test.model.job import Places

PACK, LANE = "comfy-test.pack", "comfy-test.lane"
SWEEP, OWNER = "comfy-test.sweep", "comfy-test.owner"
NEWEST = "newest"
"""The start of each image tag that a push may move to another image."""
NETWORK = "comfy-test.network"
"""A label that the network policies select: `cut` on a lane, or `beacon`."""
MODELS = "/models"
POOLS_MODELS = f"{MODELS}/pool"

PYTHON = "/opt/comfy-test/venv/bin/python"
_IMAGE_COMMAND = (PYTHON, "-I", "/opt/comfy-test/bootstrap.py", "wait")
USER = 1000
UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_LINGER_SECONDS = 60
_LANE_MEMORY, _SIDECAR_MEMORY = "8Gi", "4Gi"
_SIDECAR_REQUESTS = {"cpu": "500m", "memory": "1Gi"}
_GUARD_REQUESTS = {"cpu": "50m", "memory": "64Mi"}
_GPU_VARIABLES = {
    "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64",  # GKE mounts the driver there, and leaves the path to the image.
    "NVIDIA_DRIVER_CAPABILITIES": ",".join(DRIVER_CAPABILITIES),
}


@dataclass(frozen=True)
class Purpose:
    """What a Job tests, and for whom. The pack and the lane become annotations, and the others become labels."""

    pack: str = ""
    lane: str = ""
    sweep: str = ""
    owner: str = ""


def label_value(text: str) -> str:
    """Return text in the form that a label allows: at most 63 letters, digits and inner punctuation."""
    return re.sub(r"[^\w.-]+", "-", text, flags=re.ASCII)[:63].strip("-_.")


def job_name(run_id: str) -> str:
    """Return the name of a run's Job."""
    return f"comfy-test-{run_id}"


def memory_for(pool: Pool, cuda: bool) -> int:
    """Return a lane's memory limit in bytes, from the settings in the cluster's pool file."""
    return int(amount_in(_memory_limit(pool.placement(cuda).resources, _LANE_MEMORY)))


@cache
def program(name: str) -> tuple[str, ...]:
    """Return the command that runs one of the programs in inside/."""
    return PYTHON, "-I", "-S", "-c", (Path(__file__).parent / "inside" / f"{name}.py").read_text("utf-8")


def job_for(pod: Pod, pool: Pool, namespace: str, purpose: Purpose) -> dict[str, Any]:
    """Return the Job manifest that runs a pod in a pool."""
    place = pool.placement(cuda=pod.gpus is not None)
    labels = {MANAGED: "true", RUN: pod.run_id, SWEEP: label_value(purpose.sweep), OWNER: label_value(purpose.owner)}
    marks = {
        "labels": place.labels | without_empty(labels),
        "annotations": place.annotations | without_empty({PACK: purpose.pack, LANE: purpose.lane}),
    }
    limits = place.resources.limits | {"memory": _quantity(pod.memory_bytes)}
    limits |= {pool.cuda.resource: str(pool.cuda.gpus)} if pod.gpus else {}
    lane = _container("lane", pod.lane_image, pool, {"cpu": "1"} | place.resources.requests, limits)
    if pod.gpus:
        lane["env"] = [{"name": name, "value": value} for name, value in _GPU_VARIABLES.items()]
    lane["volumeMounts"].append({"name": "sent-models", "mountPath": MODELS})
    volumes: list[dict[str, Any]] = [_shared_memory("lane"), {"name": "sent-models", "emptyDir": {}}]
    if pool.models:
        mount = {"name": "models", "mountPath": POOLS_MODELS, "subPath": pool.models.sub_path, "readOnly": True}
        lane["volumeMounts"].append(without_empty(mount))
        volumes.append({"name": "models", "persistentVolumeClaim": {"claimName": pool.models.claim, "readOnly": True}})
    sidecars = []
    if pod.sidecar_image:
        own = pool.sidecar_resources
        most = own.limits | {"memory": _memory_limit(own, _SIDECAR_MEMORY)}
        sidecar = _container("sidecar", pod.sidecar_image, pool, _SIDECAR_REQUESTS | own.requests, most)
        sidecars.append(sidecar | {"restartPolicy": "Always"})
        volumes.append(_shared_memory("sidecar"))
    if pod.egress.proxies:
        guard = _container("guard", pod.lane_image, pool, _GUARD_REQUESTS, {"memory": "256Mi"})
        sidecars.append(guard | {"restartPolicy": "Always"})
        volumes.append(_shared_memory("guard"))
    spec = {
        "restartPolicy": "Never",
        **confined_in(pool, place),
        "terminationGracePeriodSeconds": 2,
        "initContainers": sidecars,
        "containers": [lane],
        "volumes": volumes,
    }
    spec = patched(patched(without_empty(spec), pool.pod), pool.cuda.pod if pod.gpus else {})
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": job_name(pod.run_id), "namespace": namespace, **without_empty(marks)},
        "spec": {
            "backoffLimit": 0,  # A new pod would lack the pack. The host submits a new Job instead.
            "activeDeadlineSeconds": pool.deadline,
            "ttlSecondsAfterFinished": min(pool.hold, _LINGER_SECONDS),
            "template": {"metadata": without_empty(marks), "spec": spec},
        },
    }


def confined_in(pool: Pool, place: Placement) -> dict[str, Any]:
    """Return the fields of a pod's spec that place it on the pool's nodes, at the restricted Pod Security level."""
    fields = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": pool.architecture} | place.node_selector,
        "tolerations": [toleration.model_dump(exclude_none=True) for toleration in place.tolerations],
        "runtimeClassName": place.runtime_class,
        "priorityClassName": place.priority_class,
        "imagePullSecrets": pool.pull_secret and [{"name": pool.pull_secret}],
    }
    return without_empty(fields)


def _container(name: str, image: str, pool: Pool, requests: dict[str, str], limits: dict[str, str]) -> dict[str, Any]:
    # Kubernetes refuses a request above its limit, as when --memory lowers the pool's.
    requests = {key: min(amount, limits.get(key, amount), key=amount_in) for key, amount in requests.items()}
    linger = min(pool.hold, _LINGER_SECONDS) if name == "lane" else 0
    return {
        "name": name,
        "image": image,
        # With no registry, the name would be looked up on Docker Hub, where it is not ours.
        "imagePullPolicy": ("Always" if f":{NEWEST}" in image else "IfNotPresent") if pool.registry else "Never",
        "command": [*program("init"), str(linger), Places().events, *_IMAGE_COMMAND],
        "resources": {"requests": requests, "limits": limits},
        "securityContext": UNPRIVILEGED,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": f"{name}-shm", "mountPath": "/dev/shm"}],
    }


def _memory_limit(resources: Resources, usual: str) -> str:
    return resources.limits.get("memory") or max(resources.requests.get("memory", usual), usual, key=amount_in)


def _shared_memory(role: str) -> dict[str, Any]:
    """Return a volume for /dev/shm. Data loaders and Chromium need more than the default 64 MB."""
    return {"name": f"{role}-shm", "emptyDir": {"medium": "Memory"}}


def _quantity(size: int) -> str:
    return f"{size >> 30}Gi" if size % 2**30 == 0 else f"{size >> 20}Mi" if size % 2**20 == 0 else str(size)


def without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a manifest that have a value."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
