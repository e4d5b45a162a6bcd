"""The manifests of a nightly sweep, of a pod that shows its results, and of a DaemonSet that pulls its images ahead.

None of these pods has comfy-test's `managed` label, so the lanes' network policies and `k8s clean` leave them alone.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from comfy_test.errors import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_USAGE, ConfigError
from comfy_test.executors.kubernetes.manifest import PYTHON, UNPRIVILEGED, USER, confined_in
from comfy_test.executors.kubernetes.patch import patched
from comfy_test.executors.kubernetes.pool import Pool, checked_quantity
from comfy_test.executors.kubernetes.rbac import NAME, manifest_in
from comfy_test.host.features.sweep.pack_list import WHOLE_REGISTRY, is_whole_registry, read_pack_list
from comfy_test.host.features.sweep.run import PREVIOUS
from comfy_test.host.images.nightly.host_image import host_image_in
from comfy_test.host.images.nightly.newest import PUSHED
from comfy_test.host.launchers.kubernetes.cluster import registry_of
from comfy_test.host.pack.remote import remote_of
from comfy_test.host.settings.sources import credentials_in, without_credentials

NIGHTLY, RESULTS = f"{NAME}-nightly", f"{NAME}-results"
_SETTINGS_FOLDER, _RESULTS_FOLDER = "/etc/comfy-test", "/results"
_MOST_SETTINGS_BYTES = 10**6
"""A ConfigMap holds at most 1 MiB."""
_TERMINATED = 143
_PULL_SECONDS = 3600
_SMALL = {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "128Mi"}}
_PLACING_FIELDS = ("affinity", "nodeSelector", "tolerations", "imagePullSecrets")


@dataclass(frozen=True)
class Nightly:
    """The choices for a nightly sweep."""

    packs_from: Path | None
    schedule: str
    volume_size: str
    storage_class: str | None
    flags: Sequence[str]
    """Further flags for `k8s run`. They come last, so they replace the usual ones."""


def nightly_for(nightly: Nightly, pool: Pool, namespace: str) -> list[dict[str, Any]]:
    """Return the manifests of the sweep's settings, its volume and its CronJob."""
    if not re.fullmatch(r"@\w+|([\w*?/,-]+ +){4}[\w*?/,-]+", nightly.schedule.strip()):
        raise ConfigError(f"--schedule takes cron's five fields, such as '0 6 * * *', and not '{nightly.schedule}'.")
    try:
        size = checked_quantity(nightly.volume_size)
    except ValueError as error:
        raise ConfigError(f"--volume-size can't be '{nightly.volume_size}': {error}.") from None
    files = _settings_files(nightly, pool)
    packs = f"{_SETTINGS_FOLDER}/packs.txt" if "packs.txt" in files else WHOLE_REGISTRY
    command = ["comfy-test", "k8s", "run", "--pool", f"{_SETTINGS_FOLDER}/pool.yaml", "--logs", _RESULTS_FOLDER]
    command += ["--packs-from", packs, "--name", "$(JOB_NAME)", "--leave-jobs", "--against", PREVIOUS, "--keep", "14"]
    if not any(
        flag.partition("=")[0] == "--comfyui-version" for flag in nightly.flags
    ):  # That flag would add a version.
        command += ["--comfyui-version", PUSHED]
    command += [flag.replace("$(", "$$(") for flag in nightly.flags]  # Kubernetes expands $(NAME) in a command.
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    claim |= {} if nightly.storage_class is None else {"storageClassName": nightly.storage_class}
    schedule = {"schedule": nightly.schedule.strip(), "timeZone": "Etc/UTC", "concurrencyPolicy": "Forbid"}
    return [
        manifest_in(namespace, "v1", "ConfigMap", NIGHTLY, data=files),
        manifest_in(namespace, "v1", "PersistentVolumeClaim", RESULTS, spec=claim),
        manifest_in(namespace, "batch/v1", "CronJob", NIGHTLY, spec=schedule | {"jobTemplate": _job(command, pool)}),
    ]


def viewer_for(pool: Pool, namespace: str) -> dict[str, Any]:
    """Return a pod that serves the results on its own loopback, for `kubectl port-forward` and `kubectl cp`."""
    command = [PYTHON, "-m", "http.server", "8000", "--bind", "127.0.0.1", "--directory", _RESULTS_FOLDER]
    mount = {"name": "results", "mountPath": _RESULTS_FOLDER, "readOnly": True}
    container = _container("viewer", host_image_in(registry_of(pool, "--viewer")), command) | {"volumeMounts": [mount]}
    volume = {"name": "results", "persistentVolumeClaim": {"claimName": RESULTS, "readOnly": True}}
    spec = confined_in(pool, pool) | {
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
        "volumes": [volume],
    }
    return manifest_in(namespace, "v1", "Pod", RESULTS, spec=spec) | {"metadata": _about(RESULTS, namespace)}


def puller_for(images: Iterable[str], cuda: bool, pool: Pool, namespace: str) -> dict[str, Any]:
    """Return a DaemonSet that keeps images on the nodes of the CPU lanes or of the CUDA lanes.

    Each container ends after an hour. The node then starts it again, and pulls its image if the tag has moved.
    """
    name, spec = f"{NAME}-pull-{'cuda' if cuda else 'cpu'}", confined_in(pool, pool.placement(cuda))
    for patch in (pool.pod, pool.cuda.pod if cuda else {}):
        spec = patched(spec, {key: value for key, value in patch.items() if key in _PLACING_FIELDS})
    containers = [_container(f"image-{n}", image, ["sleep", str(_PULL_SECONDS)]) for n, image in enumerate(images, 1)]
    spec |= {"terminationGracePeriodSeconds": 0, "containers": containers}
    labels = _about(name, namespace)["labels"]
    template = {"metadata": {"labels": labels}, "spec": spec}
    return manifest_in(
        namespace, "apps/v1", "DaemonSet", name, spec={"selector": {"matchLabels": labels}, "template": template}
    )


def _settings_files(nightly: Nightly, pool: Pool) -> dict[str, str]:
    """Return the files that the nightly pod reads: the pool file, its CA bundle, and the list of packs."""
    files: dict[str, str] = {}
    settings = pool.model_dump(mode="json", exclude_defaults=True)
    settings.update(schema=1, owner=pool.owner or NIGHTLY)
    if pool.mirrors.ca_bundle:
        files["ca.pem"] = Path(pool.mirrors.ca_bundle).read_text("utf-8-sig", errors="replace")
        settings["mirrors"]["ca_bundle"] = "ca.pem"
    files["pool.yaml"] = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    if nightly.packs_from and not is_whole_registry(nightly.packs_from):
        packs = read_pack_list(nightly.packs_from).packs
        for pack in packs:
            if not (remote := remote_of(pack)) or remote.source.startswith("file:") or credentials_in(pack):
                raise ConfigError(
                    f"{nightly.packs_from} names {without_credentials(pack)}, but the nightly job takes no folder of "
                    f"this machine and no login. Name a URL, and put a token into the Secret {NIGHTLY} as GH_TOKEN."
                )
        files["packs.txt"] = "".join(f"{pack}\n" for pack in packs)
    if sum(len(text.encode()) for text in files.values()) > _MOST_SETTINGS_BYTES:
        raise ConfigError("The list of packs, the pool file and its CA bundle are over 1 MB, which no ConfigMap holds.")
    return files


def _job(command: list[str], pool: Pool) -> dict[str, Any]:
    job_name = {"fieldRef": {"fieldPath": "metadata.labels['batch.kubernetes.io/job-name']"}}
    container = _container("host", host_image_in(registry_of(pool, "--nightly")), command) | {
        "env": [{"name": "JOB_NAME", "valueFrom": job_name}, {"name": "COMFY_TEST_INSTALL_VIDEO", "value": "off"}],
        "envFrom": [{"secretRef": {"name": NIGHTLY, "optional": True}}],
        "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "2Gi"}},
        "volumeMounts": [
            {"name": "settings", "mountPath": _SETTINGS_FOLDER},
            {"name": "results", "mountPath": _RESULTS_FOLDER},
        ],
    }
    spec = confined_in(pool, pool)
    spec["securityContext"] |= {"fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch"}
    spec |= {
        "restartPolicy": "Never",
        "serviceAccountName": NAME,
        "automountServiceAccountToken": True,
        "terminationGracePeriodSeconds": 120,
        "containers": [container],
        "volumes": [
            {"name": "settings", "configMap": {"name": NIGHTLY}},
            {"name": "results", "persistentVolumeClaim": {"claimName": RESULTS}},
        ],
    }
    # A new pod resumes the sweep of the Job's name. A regression or a wrong setting would only come again.
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [EXIT_INTERRUPTED, _TERMINATED]}},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [EXIT_FAILED, EXIT_USAGE]}},
    ]
    template = {"metadata": {"labels": {"app.kubernetes.io/name": NIGHTLY}}, "spec": spec}
    return {"spec": {"backoffLimit": 3, "podFailurePolicy": {"rules": rules}, "template": template}}


def _container(name: str, image: str, command: list[str]) -> dict[str, Any]:
    fields = {"imagePullPolicy": "Always", "resources": _SMALL, "securityContext": UNPRIVILEGED}
    return {"name": name, "image": image, "command": command, **fields}


def _about(name: str, namespace: str) -> dict[str, Any]:
    return {"name": name, "namespace": namespace, "labels": {"app.kubernetes.io/name": name}}
