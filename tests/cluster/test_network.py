"""Cutting a lane off. The local cluster enforces no policy, so a firewall rule stands in for a plugin that would."""

import subprocess
import threading
import uuid
from contextlib import closing, contextmanager

import pytest

from comfy_test.executors.base import Pod
from comfy_test.executors.kubernetes.api import Api
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.manifest import NETWORK
from comfy_test.executors.kubernetes.pool import Pool, Resources
from comfy_test.executors.kubernetes.status import Pods
from tests.cluster.harness import wait_until


@pytest.fixture
def executor(cluster, small_registry):
    cluster.needs_to_be_ours()
    pool = Pool(registry=small_registry, resources=Resources(requests={"cpu": "50m", "memory": "64Mi"}))
    with closing(Pods(api := Api(cluster.kubeconfig))) as pods:
        executor = KubernetesExecutor(api, pods, pool)
        try:
            executor.start(Pod(uuid.uuid4().hex, f"{small_registry}/small:1", None, 2**29))
            yield executor
        finally:
            executor.stop()
    assert cluster.leftovers == []


def labelled(cluster, value):
    return next((pod for pod in cluster.all("Pod") if pod["metadata"]["labels"].get(NETWORK) == value), None)


@contextmanager
def once_it_is_labelled(cluster, act):
    acting = threading.Thread(target=lambda: act(wait_until(lambda: labelled(cluster, "cut"))))
    acting.start()
    yield
    acting.join()


def selects(policy, pod):
    selector, labels = policy["spec"]["podSelector"], pod["metadata"]["labels"]
    absent = [each["key"] for each in selector.get("matchExpressions", ()) if each["operator"] == "DoesNotExist"]
    return selector["matchLabels"].items() <= labels.items() and labels.keys().isdisjoint(absent)


def test_a_cut_that_holds_is_confirmed_and_only_the_deny_policy_selects_the_lane(cluster, executor):
    def firewall(change, pod):
        rule = ["FORWARD", "--source", pod["status"]["podIP"], "--jump", "REJECT"]
        subprocess.run(["iptables", "--wait", change, *rule], check=True)

    with once_it_is_labelled(cluster, lambda pod: firewall("--insert", pod)):
        why_not = executor.cut_network()
    firewall("--delete", lane := labelled(cluster, "cut"))

    assert why_not is None
    [policy] = [each for each in cluster.all("NetworkPolicy", "networking.k8s.io/v1") if selects(each, lane)]
    assert (policy["spec"]["policyTypes"], policy["spec"].get("egress")) == (["Ingress", "Egress"], None)
    assert (executor.restore_network(), labelled(cluster, "cut")) == (None, None)


def test_a_beacon_that_has_gone_confirms_nothing(cluster, executor):
    def remove_beacon(_):
        cluster.kind("v1", "Pod").delete(labelled(cluster, "beacon")["metadata"]["name"], cluster.namespace)

    with once_it_is_labelled(cluster, remove_beacon):
        assert "can't be confirmed" in executor.cut_network()
