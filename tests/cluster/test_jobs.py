"""Runs as Jobs, on a real cluster with the real runner."""

import hashlib
import json
import os
import random
import signal
import subprocess

import pytest
import yaml

from comfy_test.executors.kubernetes.pool import GPU
from tests.cluster.harness import HELD, advertised, wait_until
from tests.cluster.relay import relayed
from tests.e2e.harness import COMMAND, comfy_test, write


def test_a_local_pack_runs_with_no_token_and_a_fault_of_its_own_is_not_tried_again(tool):
    looks = "import os; print('token', os.path.exists('/var/run/secrets'), os.environ['WORD']); raise SystemExit(4)"
    tool.env["WORD"] = "open sesame"

    run = tool.run(tool.pack("色見本 nodes", looks), "--secret", "WORD")

    assert (run.exit_code, run.results["verdict"]) == (1, "failed"), run.terminal
    assert "token False ***" in (run.folder / "session.log").read_text()
    assert run.terminal.count("Submitting the Job") == 1
    assert run.results["provenance"]["image_digest"].startswith(tool.pool["registry"])
    assert [path.name for path in run.folder.glob(".*")] == [".source"]


def test_a_large_output_and_every_event_arrive_whole_over_connections_that_drop(tool):
    makes = "import random\nfor n in range(3000): print('line', n); time.sleep(0.001)\n"
    makes += "open('/outbox/large.bin', 'wb').write(random.Random(1).randbytes(200 * 2**20))\n"
    makes += "import hashlib; print('weights', hashlib.sha256(open('data.txt', 'rb').read()).hexdigest())"
    sent = os.urandom(4 * 2**20).hex()
    pack = write(tool.pack("large", HELD + makes), {"data.txt": sent})

    with relayed(tool) as relay:
        relay.cut_after_bytes = [3 * 2**20, 150 * 2**20]  # In the pack on its way in, and the output on its way out.
        started = tool.start(pack)
        started.until("held")
        tool.release()
        for number in (100, 1000, 2000):
            started.until(f"line {number}\n")
            relay.cut_all()
        run = started.end()

    assert (run.exit_code, run.results["findings"][1:], relay.cut_after_bytes) == (0, [], []), run.terminal
    log = [line.partition("] ")[2] for line in (run.folder / "session.log").read_text().splitlines()]
    assert [line for line in log if line.startswith("line ")] == [f"line {n}" for n in range(3000)]
    assert f"weights {hashlib.sha256(sent.encode()).hexdigest()}" in log
    assert (run.folder / "large.bin").read_bytes() == random.Random(1).randbytes(200 * 2**20)


def test_with_one_gpu_two_cuda_jobs_run_one_after_the_other(tool):
    with advertised(tool.cluster, GPU):
        started = tool.start(tool.pack("first", HELD), tool.pack("second", HELD), "--lane", "linux-cu132")
        started.until("held")
        started.until("Waiting for a GPU: none is free")
        jobs = json.loads(tool.k8s("list", "--json").stdout)["jobs"]
        tool.release()
        started.until("held", times=2)
        tool.release()
        run = started.end()

    assert sorted(job["state"] for job in jobs) == ["running", "waiting"]
    assert (run.exit_code, [lane["hardware"]["cuda"] for lane in run.lanes]) == (0, ["Stand-in GPU"] * 2), run.terminal
    assert "Waiting for a GPU" in run.terminal


def test_a_queued_job_says_so_and_runs_when_it_is_admitted(tool):
    """A quota stands where Kueue would: the Job exists, and may have no pod yet."""
    quota = tool.cluster.create("v1", "ResourceQuota", {"metadata": {"name": "full"}, "spec": {"hard": {"pods": "0"}}})
    wait_until(lambda: tool.cluster.all("ResourceQuota")[0]["status"])
    tool.pool["labels"] = {"kueue.x-k8s.io/queue-name": "nightly"}
    jobs = tool.cluster.kind("batch/v1", "Job")

    def suspend(on):
        [job] = tool.cluster.all("Job", "batch/v1")
        assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "nightly"
        jobs.patch({"spec": {"suspend": on}}, name=job["metadata"]["name"], namespace=tool.cluster.namespace)

    started = tool.start(tool.pack("queued"))
    started.until("Waiting for the namespace: exceeded quota")
    suspend(True)
    started.until("Waiting in the cluster's queue")
    tool.cluster.kind("v1", "ResourceQuota").delete(quota["metadata"]["name"], tool.cluster.namespace)
    suspend(False)

    assert started.end().exit_code == 0


def test_models_come_from_the_pools_volume_read_only_and_from_the_host(tool, tmp_path):
    tool.cluster.needs_to_be_ours()
    volume = write(tmp_path / "volume", {"models/loras/ü b.safetensors": "pool", "other.txt": ""})
    (volume / "models/loras/loop").symlink_to("..")
    size = {"accessModes": ["ReadOnlyMany"], "storageClassName": "", "volumeName": "models"}
    place = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(volume)}, "accessModes": size["accessModes"]}
    tool.cluster.create("v1", "PersistentVolume", {"metadata": {"name": "models"}, "spec": place})
    claim = {"metadata": {"name": "models"}, "spec": {**size, "resources": {"requests": {"storage": "1Gi"}}}}
    tool.cluster.create("v1", "PersistentVolumeClaim", claim)
    tool.pool["models"] = {"claim": "models", "sub_path": "models"}
    reads = "import glob, os\nfor f in sorted(glob.glob('../../models/*/*')): print('has', f[13:], open(f).read())\n"
    reads += "print('writable', os.access('../../models/loras/ü b.safetensors', os.W_OK))"

    run = tool.run(tool.pack("reads", reads), "--models", write(tmp_path / "own", {"vae/a.pt": "host"}))

    log = (run.folder / "session.log").read_text()
    assert run.exit_code == 0, run.terminal
    assert all(line in log for line in ("has loras/ü b.safetensors pool", "has vae/a.pt host", "writable False")), log
    assert "The pool's volume has 1 model file" in log


def test_the_printed_job_is_one_that_the_restricted_level_admits(tool):
    (tool.folder / "pool.yaml").write_text(yaml.safe_dump(tool.pool))
    [job] = yaml.safe_load_all(tool.k8s("run", tool.pack("printed"), "--dry-run").stdout)
    pod = {"apiVersion": "v1", "kind": "Pod", **job["spec"]["template"]}
    pod["metadata"]["name"] = "printed"
    pods = tool.cluster.kind("v1", "Pod")

    assert pods.create(pod, namespace=job["metadata"]["namespace"], dry_run="All").spec.initContainers
    del pod["spec"]["securityContext"]
    with pytest.raises(Exception, match="violates PodSecurity"):
        pods.create(pod, namespace=job["metadata"]["namespace"], dry_run="All")


def test_list_and_clean_show_and_remove_only_ours(tool):
    [job] = yaml.safe_load_all(comfy_test("k8s", "run", tool.pack("a"), "--dry-run", "--registry", "x.invalid").stdout)
    del job["spec"]["template"]["metadata"]
    tool.cluster.create("batch/v1", "Job", {"metadata": {"name": "anothers"}, "spec": job["spec"] | {"suspend": True}})
    started = tool.start(tool.pack("orphan", HELD))
    started.until("held")
    started.end(by=signal.SIGKILL)

    listed, spared = tool.k8s("list").stdout, tool.k8s("clean").stdout
    cleaned, left = tool.k8s("clean", "--all").stdout, tool.cluster.leftovers
    tool.cluster.kind("batch/v1", "Job").delete("anothers", tool.cluster.namespace, propagation_policy="Background")

    assert [row.split()[1:4] for row in listed.splitlines()[1:]] == [["orphan", "linux-cpu", "running"]]
    assert (spared.startswith("Leaving 1 unfinished Job."), spared.endswith("Nothing to remove.\n")) == (True, True)
    assert (cleaned.splitlines()[-1], left) == ("Removed 1 Job.", ["anothers"])


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a service account's files")
def test_inside_a_pod_its_own_service_account_is_used(tool):
    settings = tool.cluster.client.configuration
    host, _, port = settings.host.removeprefix("https://").partition(":")
    account = write(tool.folder / "account", {"token": tool.cluster.token, "namespace": tool.cluster.namespace})
    subprocess.run(["cp", settings.ssl_ca_cert, account / "ca.crt"], check=True)
    mounts = 'mount -t tmpfs none /run; mkdir -p /run/secrets/kubernetes.io; cp -r "$0" "$_/serviceaccount"; exec "$@"'
    tool.env |= {"KUBECONFIG": "", "KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port or "443"}
    tool.env |= {"HOME": str(tool.folder)}

    # With /run covered, there is no Docker engine either.
    run = tool.run(tool.pack("inside"), command=["unshare", "--mount", "bash", "-c", mounts, account, *COMMAND])

    assert run.exit_code == 0, run.terminal
