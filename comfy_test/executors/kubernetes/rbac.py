"""What an administrator applies once: the least rights that the host needs, and the lanes' network policies."""

from __future__ import annotations

from functools import partial
from typing import Any

from comfy_test.executors.docker.engine import MANAGED
from comfy_test.executors.kubernetes.manifest import NETWORK
from comfy_test.executors.kubernetes.network import PORT
from comfy_test.executors.kubernetes.pool import Pool

NAME = "comfy-test"
# The private, shared and link-local ranges hold other pods, the nodes, and a cloud's metadata service.
_PRIVATE_NETWORKS = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"]
RULES: list[dict[str, list[str]]] = [
    {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "get", "list", "delete"]},
    {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch", "patch"]},
    # A WebSocket opens with GET. A server may ask for `create` as well, as it does of a POST.
    {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get", "create"]},
    {"apiGroups": [""], "resources": ["events"], "verbs": ["list"]},
]
"""The rights that a run needs."""
_FOR_DOCTOR = {"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["list"]}


def manifest_in(namespace: str, api: str, kind: str, name: str = NAME, **fields: Any) -> dict[str, Any]:
    """Return the manifest of an object that an administrator applies to the namespace."""
    metadata = {"name": name, "namespace": namespace, "labels": {MANAGED: "true"}}
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **fields}


def rights_for(pool: Pool, namespace: str) -> list[dict[str, Any]]:
    """Return the manifests of the service account, its role, the role binding and the network policies."""
    document = partial(manifest_in, namespace)
    internet = [{"cidr": "0.0.0.0/0", "except": _PRIVATE_NETWORKS}, {"cidr": "2000::/3"}]
    ours, beacons = {"matchLabels": {MANAGED: "true"}}, {"matchLabels": {MANAGED: "true", NETWORK: "beacon"}}
    on_its_port = {"ports": [{"protocol": "TCP", "port": PORT}]}
    # Policies only ever add to each other. So the one that lets lanes out must not select a lane that is cut off.
    policies: dict[str, dict[str, Any]] = {
        NAME: {
            "podSelector": ours | {"matchExpressions": [{"key": NETWORK, "operator": "DoesNotExist"}]},
            "egress": [
                {"ports": [{"protocol": "UDP", "port": 53}, {"protocol": "TCP", "port": 53}]},
                {"to": [{"ipBlock": block} for block in (*internet, *({"cidr": str(n)} for n in pool.allow_egress))]},
                {"to": [{"podSelector": beacons}], **on_its_port},
            ],
        },
        f"{NAME}-deny": {"podSelector": {"matchLabels": {MANAGED: "true", NETWORK: "cut"}}},
        f"{NAME}-beacon": {"podSelector": beacons, "ingress": [{"from": [{"podSelector": ours}], **on_its_port}]},
    }
    both_ways = {"policyTypes": ["Ingress", "Egress"]}
    rbac = "rbac.authorization.k8s.io"
    return [
        document("v1", "ServiceAccount"),
        document(f"{rbac}/v1", "Role", rules=[*RULES, _FOR_DOCTOR]),
        document(
            f"{rbac}/v1",
            "RoleBinding",
            roleRef={"apiGroup": rbac, "kind": "Role", "name": NAME},
            subjects=[{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        ),
        *(document("networking.k8s.io/v1", "NetworkPolicy", n, spec=spec | both_ways) for n, spec in policies.items()),
    ]
