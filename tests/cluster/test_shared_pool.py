"""Sweeps on a cluster that others use too: the trial, queues, preemption, a terminated host and `k8s doctor`."""

import json
import signal
import time
from contextlib import contextmanager

import pytest
import yaml

from comfy_test.executors.kubernetes.pool import GPU
from tests.cluster.harness import HELD, advertised, wait_until

pytestmark = pytest.mark.slow


def test_with_no_engine_and_an_empty_registry_one_job_is_tried_and_the_advice_is_whole(tool):
    tool.pool["registry"] += "/empty"
    tool.env["DOCKER_HOST"] = "unix:///nonexistent"

    run = tool.run(*(tool.pack(f"p{number}") for number in range(6)))

    assert (run.exit_code, run.terminal.count("Starting the trial Job"), run.lanes) == (3, 1, []), run.terminal
    assert "Push it with `comfy-test docker push`, and check the pool's `registry`" in run.terminal


def test_a_misspelt_field_of_the_patch_is_refused_before_any_job(tool):
    tool.pool["pod"] = {"afinity": {}}

    run = tool.run(tool.pack("a"), tool.pack("b"))

    assert (run.exit_code, run.lanes, "spec.template.spec.afinity" in run.terminal) == (2, [], True), run.terminal


def test_a_lane_that_is_suspended_twice_still_has_its_retry(tool):
    """A queue such as Kueue preempts a Job by suspending it."""
    tool.pool["retries"] = 0
    started = tool.start(tool.pack("polite", HELD))
    for attempt in (1, 2, 3):
        wait_until(lambda attempt=attempt: started.terminal.count("The lane runs on") == attempt)
        started.until("held")
        [name] = (job["metadata"]["name"] for job in tool.cluster.all("Job", "batch/v1"))
        if attempt < 3:
            jobs = tool.cluster.kind("batch/v1", "Job")
            jobs.patch({"spec": {"suspend": True}}, name=name, namespace=tool.cluster.namespace)
    tool.release()
    run = started.end()

    assert run.exit_code == 0, run.terminal
    run.finding("retried", "note", "attempt 3", "preempted")


def test_time_behind_the_sweeps_own_job_does_not_count_towards_wait(tool):
    tool.pool["wait"] = 30
    with advertised(tool.cluster, GPU):
        started = tool.start(tool.pack("first", HELD), tool.pack("second", HELD), "--lane", "linux-cu132")
        started.until("held")
        time.sleep(tool.pool["wait"] + 2)
        tool.release()
        started.until("held", times=2)
        tool.release()
        run = started.end()

    assert [lane["verdict"] for lane in run.lanes] == ["passed"] * 2, run.terminal


def test_a_terminated_sweep_leaves_its_labelled_job_and_takes_it_up_again(tool):
    tool.pool["owner"] = "ann"
    flags = [tool.pack("running", HELD), tool.pack("waiting"), "--name", "night", "--leave-jobs", "-j", 1]
    started = tool.start(*flags)
    started.until("held")
    code, [sweep] = started.end(by=signal.SIGTERM).exit_code, tool.folder.glob("logs/sweep-*")
    [job] = json.loads(tool.k8s("list", "--json", "--sweep", sweep, "--owner", "ann").stdout)["jobs"]
    spared = [tool.k8s("clean", "--all", *other).stdout for other in (["--owner", "bob"], ["--sweep", "sweep-1"])]
    [pod] = tool.cluster.all("Pod")

    resumed = tool.start(*flags)
    resumed.until("Resuming the Job")
    tool.release()
    run = resumed.end()

    assert (code, job["state"], spared) == (130, "running", ["Nothing to remove.\n"] * 2)
    assert "@sha256:" in pod["spec"]["containers"][0]["image"]
    assert (run.exit_code, run.results["run_id"], len(run.lanes)) == (0, job["run_id"], 2), run.terminal


@contextmanager
def quota(cluster, **hard):
    cluster.create("v1", "ResourceQuota", {"metadata": {"name": "share"}, "spec": {"hard": hard}})
    wait_until(lambda: cluster.all("ResourceQuota")[0]["status"])
    yield
    cluster.kind("v1", "ResourceQuota").delete("share", cluster.namespace)


def examined(tool, *flags):
    (tool.folder / "pool.yaml").write_text(yaml.safe_dump(tool.pool))
    done = tool.k8s("doctor", "--json", "--no-browser", *flags)
    return done.exit_code, {
        each["name"]: (each["status"], each["detail"]) for each in json.loads(done.stdout)["checks"]
    }


def test_doctor_sees_the_rights_the_quota_the_images_and_that_no_policy_is_enforced(tool):
    tool.cluster.needs_to_be_ours()
    with quota(tool.cluster, **{"pods": "9", "requests.cpu": "200m"}):
        code, checks = examined(tool)

    statuses = {name: status for name, (status, _) in checks.items()}
    assert (code, statuses) == (
        3,
        {"cluster": "ok", "rights": "ok", "quota": "ok", "images": "ok", "policies": "failed"},
    )
    assert "`requests.cpu` in the quota share allows 4 Jobs" in checks["quota"][1]
    assert "does not enforce" in checks["policies"][1]


def test_doctor_names_a_missing_right_a_small_quota_and_a_lane_that_was_never_pushed(tool):
    with quota(tool.cluster, **{"limits.memory": "1Gi"}):
        assert "`limits.memory` in the quota share is too small" in examined(tool)[1]["quota"][1]
    assert "may not create jobs" in examined(tool, "--namespace", "default")[1]["rights"][1]
    assert (
        "lane:newest-linux-cpu-py3.13 can't be pulled" in examined(tool, "--comfyui-version", "pushed")[1]["images"][1]
    )
