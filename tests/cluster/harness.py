"""A namespace at the restricted level, on the cluster that KUBECONFIG names or on a local one.

The tool gets only the service account that `comfy-test k8s manifests` prints. The tests act as an administrator.
"""

import base64
import json
import os
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml
from kubernetes import config, dynamic

from tests.e2e.harness import COMMAND, NO_FILM, ROOT, Run, comfy_test, write


@contextmanager
def local_cluster(*arguments):
    if os.geteuid() or not any(map(shutil.which, ("micromamba", "mamba", "conda", "kube-apiserver"))):
        pytest.skip("needs a cluster: set KUBECONFIG, or run as root with micromamba")
    with subprocess.Popen([ROOT / "scripts/cluster", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            kubeconfig = process.stdout.readline().strip().partition("=")[2]
            assert kubeconfig, "The local cluster did not come up."
            yield kubeconfig
        finally:
            process.terminate()


@contextmanager
def any_cluster(folder, *images):
    named = os.environ.get("KUBECONFIG")
    with nullcontext(named) if named else local_cluster(*images) as kubeconfig:
        cluster = Cluster(kubeconfig, folder, f"comfy-test-{uuid.uuid4().hex[:8]}", is_ours=not named)
        levels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.create("v1", "Namespace", {"metadata": {"name": cluster.namespace, "labels": levels}})
        try:
            cluster.let_the_tool_in()
            yield cluster
        finally:
            cluster.kind("v1", "Namespace").delete(cluster.namespace)


class Cluster:
    def __init__(self, kubeconfig, folder, namespace, is_ours):
        self.admins_kubeconfig, self.folder, self.namespace, self.is_ours = kubeconfig, folder, namespace, is_ours
        self.client = config.new_client_from_config(kubeconfig)
        self._admin = dynamic.DynamicClient(self.client, cache_file=str(folder / "discovery.json"))

    def kind(self, api, kind):
        return self._admin.resources.get(api_version=api, kind=kind)

    def create(self, api, kind, fields):
        document = {"apiVersion": api, "kind": kind, **fields}
        return self.kind(api, kind).create(document, namespace=self.namespace).to_dict()

    def all(self, kind, api="v1"):
        return self.kind(api, kind).get(namespace=self.namespace).to_dict()["items"]

    def let_the_tool_in(self):
        for document in yaml.safe_load_all(comfy_test("k8s", "manifests", "--namespace", self.namespace).stdout):
            self.create(document["apiVersion"], document["kind"], document)
        asked = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 7200}}
        answer = self.post("serviceaccounts/comfy-test/token", asked)
        self.token, self.kubeconfig = answer["status"]["token"], self.folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(self.kubeconfig_for(server=self.client.configuration.host)))

    def post(self, path, body):
        return self._admin.request("post", f"/api/v1/namespaces/{self.namespace}/{path}", body=body).to_dict()

    def kubeconfig_for(self, **server):
        if authority := self.client.configuration.ssl_ca_cert:
            server["certificate-authority-data"] = base64.b64encode(Path(authority).read_bytes()).decode()
        return {
            "clusters": [{"name": "tests", "cluster": server}],
            "users": [{"name": "tests", "user": {"token": self.token}}],
            "contexts": [
                {"name": "tests", "context": {"cluster": "tests", "user": "tests", "namespace": self.namespace}}
            ],
            "current-context": "tests",
        }

    @property
    def leftovers(self):
        return [each["metadata"]["name"] for each in (*self.all("Job", "batch/v1"), *self.all("Pod"))]

    def needs_to_be_ours(self):
        if not self.is_ours:
            pytest.skip("changes the node, which only the local cluster's may be")


@dataclass
class Started:
    process: subprocess.Popen
    folder: Path

    @property
    def terminal(self):
        return (self.folder / "stderr").read_text()

    def until(self, text, times=1):
        """Until that many lanes' logs have it."""

        def seen():
            assert self.process.poll() is None, self.terminal
            return sum(text in file.read_text() for file in self.folder.glob("logs/**/session.log")) >= times

        wait_until(seen)

    def end(self, by=None):
        if by:
            self.process.send_signal(by)
        return Run(self.process.wait(600), (self.folder / "stdout").read_text(), self.terminal)


class Tool:
    """The real command, with a pool file and a logs folder of one test's own."""

    def __init__(self, cluster, registry, folder):
        self.cluster, self.folder, self.pool = cluster, folder, {"registry": registry} if registry else {}
        small = {"requests": {"cpu": "50m", "memory": "64Mi"}}
        self.pool |= {"resources": small, "sidecar_resources": small}
        self.env = {"KUBECONFIG": str(cluster.kubeconfig), "COMFY_TEST_POOL": str(folder / "pool.yaml"), **NO_FILM}
        self._started = []

    def start(self, *arguments, levels="install", command=COMMAND):
        (self.folder / "pool.yaml").write_text(yaml.safe_dump(self.pool))
        words = ["k8s", "run", *arguments, "--json", "--logs", self.folder / "logs"]
        words += ["--levels", levels] if levels else []
        with (self.folder / "stdout").open("w") as out, (self.folder / "stderr").open("w") as err:
            process = subprocess.Popen([*command, *map(str, words)], env=os.environ | self.env, stdout=out, stderr=err)
        self._started.append(process)
        return Started(process, self.folder)

    def run(self, *arguments, **options):
        return self.start(*arguments, **options).end()

    def k8s(self, *arguments):
        return comfy_test("k8s", *arguments, env=self.env)

    def pack(self, name, install=""):
        return write(self.folder / name, {"__init__.py": "", "requirements.txt": "", "install.py": install})

    def inside(self, code, container="lane"):
        """Runs Python in each pod that is up."""
        from comfy_test.executors.kubernetes.api import Api

        api = Api(self.cluster.kubeconfig)
        for pod in self.cluster.all("Pod"):
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
                socket = api.exec(pod["metadata"]["name"], container, ["python3", "-c", code])
                while socket.recv():
                    pass
                socket.shutdown()

    def release(self):
        self.inside("open('/tmp/go', 'w')")

    def close(self):
        for process in self._started:
            if process.poll() is None:
                process.send_signal(signal.SIGINT)
                process.wait(120)


@contextmanager
def advertised(cluster, resource):
    """The node claims to have one of a resource, such as a GPU."""
    cluster.needs_to_be_ours()
    status, path = cluster.kind("v1", "Node").status, f"/status/capacity/{resource.replace('/', '~1')}"

    def advertise(count):
        patch = [{"op": "add", "path": path, "value": count}]
        status.patch(body=patch, name="local", content_type="application/json-patch+json")

    advertise("1")
    yield
    advertise("0")


HELD = "import os, time\nprint('held', flush=True)\nwhile not os.path.exists('/tmp/go'): time.sleep(0.05)\n"
"""An install.py that waits for `Tool.release`."""


def wait_until(condition, seconds=240, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(pause)
    return found
