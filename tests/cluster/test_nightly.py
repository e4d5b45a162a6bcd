"""The printed nightly job, and a CUDA lane on a MIG slice, with real lanes that are pushed from outside the cluster."""

import base64
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.catalogue import record_of
from comfy_test.host.images.names import tags_of
from tests.cluster.harness import Tool, advertised, any_cluster, wait_until
from tests.e2e.harness import EXAMPLE, ROOT, comfy_test, commit_all, wheel, write
from tests.e2e.local_sources import git_remote, index, registry

pytestmark = pytest.mark.slow

NODE = """
class Named:
    RETURN_TYPES, FUNCTION, CATEGORY = ("STRING",), "run", "tests"
    INPUT_TYPES = classmethod(lambda cls: {"required": {}})
    run = lambda self: ("a name",)

NODE_CLASS_MAPPINGS = {"Named": Named}
"""
NIGHTLY, NIGHT_SECONDS = "comfy-test-nightly", 2400


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    """An empty namespace, a registry, and a ComfyUI whose commits `push` puts into that registry."""
    plain, folder = Path(os.environ.get("COMFY_TEST_COMFYUI_REPO", "")), tmp_path_factory.mktemp("pool")
    if not (plain / "main.py").is_file():
        pytest.skip("needs ComfyUI as a plain folder")
    repo = shutil.copytree(plain, folder / "ComfyUI", ignore=shutil.ignore_patterns(".git"))
    named, day = os.environ.get("COMFY_TEST_REGISTRY"), os.environ.get("COMFY_TEST_COMFYUI_DATE")
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{day}T12:00:00Z") if day else {}

    def push(name, *flags):
        commit = commit_all(write(repo, {"comfy/fleeting.py": f"{name} = 1\n"}), **dates)
        done = comfy_test("docker", "push", "--registry", path, "--comfyui-repo", repo, *flags)
        forget(repo, path)
        assert done.exit_code == 0, done.terminal
        return commit

    with nullcontext(named) if named else registry(folder / "registry") as host, any_cluster(folder) as cluster:
        cluster.needs_to_be_ours()
        path = f"{host}/nights"
        yield SimpleNamespace(cluster=cluster, registry=path, push=push)
        forget(repo, path)


def forget(repo, path):
    """Removes this test's own images, and its names for the others, so that they crowd no other lane out."""
    with engine() as client:
        for image in client.api.images():
            record, tags = record_of(image["Labels"]), tags_of(image)
            is_ours = (record and record.comfyui_source == str(repo)) or any("/host:" in tag for tag in tags)
            names = (tags or [image["Id"]]) if is_ours else [tag for tag in tags if tag.startswith(f"{path}/")]
            if names:
                subprocess.run(["docker", "rmi", *names], check=False, capture_output=True)


def kubectl(cluster, *words, given=None):
    command = [shutil.which("kubectl") or ROOT / ".tools/kubernetes/bin/kubectl", "--namespace", cluster.namespace]
    command += ["--kubeconfig", cluster.admins_kubeconfig, *map(str, words)]
    done = subprocess.run(command, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Night:
    """One Job of the CronJob, and every lane's Job that is seen while it runs."""

    def __init__(self, cluster):
        self.cluster, self.lanes = cluster, {}
        earlier = set(self._jobs())
        self._suspend(False)
        [self.name] = wait_until(lambda: {name for name in self._jobs() if name.startswith(NIGHTLY)} - earlier)
        self._suspend(True)

    def _suspend(self, on):
        kubectl(self.cluster, "patch", "cronjob", NIGHTLY, "--patch", json.dumps({"spec": {"suspend": on}}))

    def _jobs(self):
        jobs = {job["metadata"]["name"]: job for job in self.cluster.all("Job", "batch/v1")}
        self.lanes |= {name: job for name, job in jobs.items() if "comfy-test.sweep" in job["metadata"]["labels"]}
        return jobs

    def pods(self, job):
        return [pod for pod in self.cluster.all("Pod") if pod["metadata"]["labels"].get("job-name") == job]

    def until_it_installs(self, pack):
        def installs():
            assert not self._end(), self.log
            names = (name for name, job in self.lanes.items() if pack in job["metadata"]["annotations"].values())
            running = (pod for name in names for pod in self.pods(name) if pod["status"]["phase"] == "Running")
            return any("Level install\n" in kubectl(self.cluster, "logs", pod["metadata"]["name"]) for pod in running)

        wait_until(installs, NIGHT_SECONDS, 1)

    def _end(self):
        conditions = self._jobs()[self.name]["status"].get("conditions") or ()
        return next((each["type"] for each in conditions if each["type"] in ("Complete", "Failed")), None)

    def end(self):
        return wait_until(self._end, NIGHT_SECONDS, 1)

    @property
    def log(self):
        return kubectl(self.cluster, "logs", "--selector", f"job-name={self.name}", "--tail=-1")

    @property
    def jobs_by_pack(self):
        return Counter(job["metadata"]["annotations"]["comfy-test.pack"] for job in self.lanes.values())


def set_up_by_hand(cluster, folder):
    """The local cluster makes no volume, and has no Service through which a pod could find its API server."""
    folder.mkdir()
    os.chown(folder, 1000, 1000)
    volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(folder)}, "accessModes": ["ReadWriteOnce"]}
    cluster.create("v1", "PersistentVolume", {"metadata": {"name": cluster.namespace}, "spec": volume})
    server = urlsplit(cluster.client.configuration.host)
    variables = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
    cluster.create("v1", "Secret", {"metadata": {"name": NIGHTLY}, "stringData": variables})


def test_two_nights_blame_the_commit_for_one_pack_and_a_release_for_another(pool, tmp_path):
    cluster, results, wheels = pool.cluster, tmp_path / "results", tmp_path / "wheels"
    wheel(wheels, "tints", "1.0", {"tints.py": "def mix(): pass\n"})
    shutil.copytree(EXAMPLE, tmp_path / "packs/swatches", ignore=shutil.ignore_patterns("__pycache__"))
    with index(wheels) as links, git_remote(tmp_path / "packs/any", urlsplit(links).hostname) as remote:
        packs = {
            "on-core": {"__init__.py": f"from comfy.fleeting import NAME\n{NODE}"},
            "on-tints": {
                "__init__.py": f"from tints import mix\n{NODE}",
                "requirements.txt": f"--no-index\n-f {links}\ntints\n",
            },
            "faulty": {"__init__.py": "raise KeyError('from the start')\n"},
            "plain": {"__init__.py": NODE},
            "patient": {"__init__.py": NODE, "install.py": "import time; time.sleep(30)\n"},
            "swatches": {},
        }
        for name, files in packs.items():
            commit_all(write(tmp_path / "packs" / name, files))
        small = {"requests": {"cpu": "100m", "memory": "64Mi"}}
        settings = {
            "namespace": cluster.namespace,
            "registry": pool.registry,
            "resources": small,
            "sidecar_resources": small,
        }
        listing = "".join(f"{remote.removesuffix('any')}{name}\n" for name in packs)
        write(tmp_path, {"pool.yaml": yaml.safe_dump(settings), "packs.txt": listing})
        manifests = ["k8s", "manifests", "--pool", tmp_path / "pool.yaml"]

        pool.push("NAME", "--host")
        pool.push("NAME")
        set_up_by_hand(cluster, results)
        nightly = [
            "--nightly",
            "--packs-from",
            tmp_path / "packs.txt",
            "--schedule",
            "* * * * *",
            "--volume-size",
            "1Gi",
        ]
        printed = comfy_test(*manifests, *nightly, "--", "--jobs", 1)
        kubectl(cluster, "apply", "--server-side", "--filename=-", given=printed.stdout)
        first = Night(cluster)
        assert first.end() == "Complete", first.log

        commit = pool.push("TITLE")
        wheel(wheels, "tints", "2.0", {"tints.py": "def blend(): pass\n"})
        second = Night(cluster)
        second.until_it_installs("patient")
        kubectl(cluster, "delete", "pod", second.pods(second.name)[0]["metadata"]["name"])
        assert second.end() == "Failed", second.log

    assert [first.jobs_by_pack[name] for name in packs] == [1] * 6
    assert [second.jobs_by_pack[name] for name in packs] == [3, 3, 1, 1, 1, 1], second.log
    assert "Resuming the Job" in second.log and "6 lanes: 3 failed" in second.log
    assert second.log.count("does not enforce the network policies") == 1
    lanes = (job["spec"]["template"]["spec"] for job in second.lanes.values() if "(trial)" not in str(job["metadata"]))
    assert all("@sha256:" in each["image"] for pod in lanes for each in (*pod["containers"], *pod["initContainers"]))

    kubectl(cluster, "apply", "--filename=-", given=comfy_test(*manifests, "--viewer").stdout)
    kubectl(cluster, "wait", "--for=condition=Ready", "--timeout=120s", "pod/comfy-test-results")
    kubectl(cluster, "cp", "comfy-test-results:/results", copy := tmp_path / "copy")
    [report] = (json.loads(file.read_text()) for file in copy.glob("sweep-*/regressions.json"))
    found = {each["name"]: each for each in report["regressions"]}
    assert {name: each["blame"] for name, each in found.items()} == {"on-core": "comfyui", "on-tints": "dependency"}
    assert commit[:8] in found["on-core"]["likeliest_cause"]
    assert found["on-tints"]["likeliest_cause"].startswith("package tints 1.0 -> 2.0")
    assert (copy / "sweeps.html").read_text().count("Failing since") == 3

    ahead = comfy_test("k8s", "pull-ahead", "--pool", tmp_path / "pool.yaml", "--comfyui-version", "pushed")
    kubectl(cluster, "apply", "--filename=-", given=ahead.stdout)
    kubectl(cluster, "rollout", "status", "--timeout=120s", "daemonset/comfy-test-pull-cpu")


def test_a_cuda_lane_runs_on_a_mig_slice_and_is_replayed_on_docker(pool, tmp_path):
    """The slice is only advertised. The pool's patch mounts the stand-in device, as a plugin would a real one."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    stand_in, library, mig = ROOT / "tests/e2e/stand_in_gpu", tmp_path / "libnvidia-ml.so.1", "nvidia.com/mig-1g.10gb"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, stand_in / "nvml.c"], check=True)
    files = {
        file.name: base64.b64encode(file.read_bytes()).decode() for file in (library, stand_in / "sitecustomize.py")
    }
    pool.cluster.create("v1", "ConfigMap", {"metadata": {"name": "device"}, "binaryData": files})
    variables = [{"name": name, "value": "/opt/stand-in"} for name in ("PYTHONPATH", "LD_LIBRARY_PATH")]
    lane = {"name": "lane", "env": variables, "volumeMounts": [{"name": "device", "mountPath": "/opt/stand-in"}]}
    tool = Tool(pool.cluster, pool.registry, tmp_path)
    patch = {"volumes": [{"name": "device", "configMap": {"name": "device"}}], "containers": [lane]}
    tool.pool["cuda"], tool.env["DOCKER_HOST"] = {"resource": mig, "pod": patch}, "unix:///nonexistent"
    pool.push("NAME", "--lane", "linux-cu132")

    started = tool.start(EXAMPLE, "--lane", "linux-cu132", "--comfyui-version", "pushed", levels="execution")
    started.until(f"Waiting for a GPU: none is free (0/1 nodes are available: 1 Insufficient {mig}")
    with advertised(pool.cluster, mig):
        run = started.end()
    on_docker = {"env": {"STAND_IN_FOLDER": tmp_path}, "command": [sys.executable, stand_in]}
    replay = comfy_test("rerun", run.folder, "--json", "--logs", tmp_path / "again", **on_docker)

    assert (run.exit_code, run.results["hardware"]["cuda"]) == (0, "Stand-in GPU"), run.terminal
    assert (replay.exit_code, replay.results["replay"]["not_reproduced"]) == (0, []), replay.terminal
