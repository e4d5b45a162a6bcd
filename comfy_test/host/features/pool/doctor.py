"""The checks of `k8s doctor`: the cluster's answer, the rights, the quota, the images and the network policies."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from http import HTTPStatus

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.kubernetes.api import Api, Document, RefusedError
from comfy_test.executors.kubernetes.manifest import Purpose, job_for
from comfy_test.executors.kubernetes.pool import amount_in
from comfy_test.executors.kubernetes.rbac import RULES
from comfy_test.host.features.doctor.machine import Check, run_check
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.launchers.kubernetes.cluster import Cluster, Connection, pod_for
from comfy_test.host.launchers.kubernetes.images import PoolImages
from comfy_test.host.launchers.kubernetes.trial import TrialJobs
from comfy_test.host.plan.variants import Variant
from comfy_test.host.request import Request
from comfy_test.model.finding import counted, listed

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_COUNTED = ("pods", "count/pods", "count/jobs.batch")


def examine_pool(cluster: Cluster, request: Request, variants: Sequence[Variant], view: Listener) -> Iterator[Check]:
    """Yield the checks of a pool for these lanes. One trial Job runs for each lane, and nothing is built."""
    try:
        api = cluster.connect()
        version = api.call("GET", "/version")["gitVersion"]
    except (BrokenError, ConfigError) as error:
        yield Check("cluster", "failed", str(error))
        return
    yield Check("cluster", "ok", f"Kubernetes {version}, in the namespace {api.namespace}")
    yield (rights := run_check("rights", partial(_rights, api)))
    if rights.status == "failed":
        return
    journal = Journal(io.StringIO(), request.sources.logins(), [view])
    with closing(Connection(cluster, request.sources)) as connection:
        for variant in variants:
            pod = pod_for("doctor", variant.spec, ("", "-" if variant.spec.browser else None), connection.pool, request)
            yield (quota := _quota(api, job_for(pod, connection.pool, api.namespace, Purpose()), variant.name))
            if quota.status != "failed":
                yield from _trial(
                    TrialJobs(connection, request, journal, variant.name), variant, variant is variants[0]
                )


def _rights(api: Api) -> str:
    lacking = []
    for rule in RULES:
        resource, _, inner = rule["resources"][0].partition("/")
        asked = {"namespace": api.namespace, "group": rule["apiGroups"][0], "resource": resource, "subresource": inner}
        for verb in rule["verbs"]:
            review = api.call("POST", _REVIEWS, {"spec": {"resourceAttributes": asked | {"verb": verb}}})
            lacking += [] if review["status"]["allowed"] else [f"{verb} {rule['resources'][0]}"]
    if lacking:
        raise BrokenError(f"This account may not {listed(lacking)}. Apply what `comfy-test k8s manifests` prints.")
    return "This account may do all that a run needs"


def _quota(api: Api, job: Document, lane: str) -> Check:
    """Check how many such Jobs the namespace's quotas allow at a time. A quota with a scope may not apply to them."""
    try:
        quotas = api.call("GET", "resourcequotas")["items"]
    except RefusedError as error:
        if error.status != HTTPStatus.FORBIDDEN:
            raise
        return Check("quota", "unchecked", f"This account may not list quotas. {error}")
    general = (quota for quota in quotas if not quota["spec"].keys() & {"scopes", "scopeSelector"})
    rooms = [
        (int(amount_in(most) / need), key, quota["metadata"]["name"])
        for quota in general
        for key, most in quota["spec"].get("hard", {}).items()
        if (need := _need_of(job, key))
    ]
    if not rooms:
        return Check("quota", "ok", f"No quota limits {lane}")
    room, key, name = min(rooms)
    if not room:
        advice = "Raise it, or lower the pool's `resources`."
        return Check("quota", "failed", f"`{key}` in the quota {name} is too small for one Job of {lane}. {advice}")
    return Check("quota", "ok", f"`{key}` in the quota {name} allows {counted(room, 'Job')} of {lane} at a time")


def _need_of(job: Document, key: str) -> float:
    """Return how much one Job uses of a quota's key, such as `requests.cpu`."""
    if key in _COUNTED:
        return 1
    pod = job["spec"]["template"]["spec"]
    kind, name = key.split(".", 1) if key.startswith(("requests.", "limits.")) else ("requests", key)
    resources = [each.get("resources", {}) for each in (*pod["containers"], *pod.get("initContainers", ()))]
    # A limit with no request counts as the request too.
    return sum(amount_in(str((each.get("limits", {}) | each.get(kind, {})).get(name, 0))) for each in resources)


def _trial(jobs: TrialJobs, variant: Variant, with_policies: bool) -> Iterator[Check]:
    provider, spec, checks = PoolImages(jobs.connection.pool), variant.spec, []
    try:
        images = provider.existing(spec, jobs.last_pushed) or provider.name(spec, Git(spec.sources), jobs.journal)
        with jobs.started(spec, provider.names_of(images)) as executor:
            name = provider.names_of(provider.as_run(images, executor))[0]
            detail = f"{variant.name} started on the node {executor.node}, with {images.record.comfyui} in {name}"
            checks.append(Check("images", "ok", detail))
            if with_policies and (why_not := executor.cut_network()):
                advice = "Lanes may reach private addresses, and the level `exercise` is skipped."
                checks.append(Check("policies", "failed", f"No lane's network can be cut: {why_not}. {advice}"))
            elif with_policies:
                checks.append(Check("policies", "ok", "The cluster enforces the policy that cuts a lane's network"))
    except (BrokenError, ConfigError) as error:
        checks.append(Check("policies" if checks else "images", "failed", jobs.journal.masked(str(error))))
    yield from checks
