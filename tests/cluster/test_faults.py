"""What the cluster does to a lane is broken, tried again once, and never the pack's fault."""

import json
import signal

import psutil
import pytest

from tests.cluster.harness import HELD, wait_until
from tests.e2e.harness import write


def delete(tool):
    [pod] = tool.cluster.all("Pod")
    tool.cluster.kind("v1", "Pod").delete(pod["metadata"]["name"], tool.cluster.namespace)


def evict(tool):
    name = tool.cluster.all("Pod")[0]["metadata"]["name"]
    tool.cluster.post(
        f"pods/{name}/eviction", {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    )


def second_attempt(started):
    wait_until(lambda: started.terminal.count("The lane runs on") == 2)
    started.until("held")


def test_a_pod_that_is_deleted_mid_run_is_replaced_and_the_results_are_whole(tool):
    started = tool.start(tool.pack("patient", HELD))
    started.until("held")
    delete(tool)
    second_attempt(started)
    tool.release()
    run = started.end()

    assert (run.exit_code, run.levels, run.complaints) == (0, {"install": "passed"}, []), run.terminal
    run.finding("retried", "note", "The pod was deleted")
    assert "Run broken" in (run.folder / "first-attempt.log").read_text()
    assert (run.folder / "session.log").read_text().count("held") == 1


@pytest.mark.slow
def test_a_second_loss_ends_it_as_broken(tool):
    started = tool.start(tool.pack("unlucky", HELD))
    started.until("held")
    evict(tool)
    second_attempt(started)
    evict(tool)
    run = started.end()

    assert (run.exit_code, run.levels, run.complaints) == (3, {"install": "broken"}, []), run.terminal
    assert "The pod was evicted" in run.results["reason"]


def test_a_crashed_sidecar_is_noticed_though_the_cluster_restarts_it(tool):
    """The small image has no browser, so its sidecar crashes as soon as it has its job."""
    run = tool.run(tool.pack("browsed", HELD), levels="static_capture")

    assert (run.exit_code, run.complaints) == (3, []), run.terminal
    assert "The sidecar container ended with code 1" in run.results["reason"]
    run.finding("retried", "note", "sidecar")


@pytest.mark.slow
def test_an_image_that_cannot_be_pulled_is_broken_after_one_more_try(tool):
    tool.pool["registry"] += "/empty"
    tool.env["DOCKER_HOST"] = "unix:///nonexistent"  # Or the engine would push what is missing.

    run = tool.run(tool.pack("imageless"))

    assert (run.exit_code, run.complaints, run.terminal.count("Submitting")) == (3, [], 2), run.terminal
    assert "can't be pulled" in run.results["reason"] and "comfy-test docker push" in run.results["reason"]


@pytest.mark.slow
def test_a_job_that_no_node_takes_says_why_and_gives_up(tool):
    tool.pool |= {"node_selector": {"example.invalid/absent": "yes"}, "wait": 3}

    run = tool.run(tool.pack("homeless"))

    assert (run.exit_code, run.terminal.count("Submitting")) == (3, 1), run.terminal
    assert "did not start in 3 s" in run.results["reason"] and "selector" in run.results["reason"]


@pytest.mark.parametrize("victim", ["the runner", "process 1"])
def test_a_lane_that_the_kernel_ends_whole_for_memory_has_failed_as_on_docker(tool, victim):
    """The pack takes the runner's score. The kernel then ends the runner, which is the largest process."""
    steer = "import os, time\ntime.sleep(1); score = open(f'/proc/{os.getppid()}/oom_score_adj').read()\n"
    steer += "open('/proc/self/oom_score_adj', 'w').write(score)\n"
    if victim == "process 1":  # Only in a pod whose requests are its limits does its score start lower than this.
        steer += "open('/proc/1/oom_score_adj', 'w').write('1000')\n"
    steer += "for _ in range(6): os.fork()\nhoard = os.urandom(2**22); time.sleep(60)"
    tool.pool["resources"] = {part: {"cpu": "1", "memory": "200Mi"} for part in ("requests", "limits")}

    run = tool.run(tool.pack("greedy", steer), "--memory", "200m")

    assert run.exit_code == 1, run.terminal
    run.finding("out-of-memory", "error")
    assert "The first was broken: The lane container ran out of memory" not in run.terminal


def test_ctrl_c_removes_the_job(tool):
    started = tool.start(tool.pack("interrupted", HELD))
    started.until("held")

    run = started.end(by=signal.SIGINT)

    assert (run.exit_code, run.results["interrupted"]) == (130, True)


@pytest.mark.slow
def test_a_pod_whose_command_has_gone_ends_by_itself(tool):
    tool.pool["hold"] = 1
    started = tool.start(tool.pack("orphan", HELD))
    started.until("held")
    started.end(by=signal.SIGKILL)
    assert len(tool.cluster.leftovers) == 2
    tool.release()

    wait_until(lambda: not tool.cluster.leftovers)


def test_a_killed_sweep_is_resumed_with_the_job_that_still_runs(tool):
    packs = [tool.pack("done"), tool.pack("running", HELD), tool.pack("waiting", "raise SystemExit(1)")]
    flags = ["--packs-from", write(tool.folder, {"packs.txt": "\n".join(p.name for p in packs)}) / "packs.txt", "-j", 1]
    started = tool.start(*flags)
    started.until("held")
    started.end(by=signal.SIGKILL)
    [finished] = (json.loads(file.read_text()) for file in tool.folder.glob("logs/*/*/*/*/results.json"))
    [job] = tool.cluster.all("Job", "batch/v1")

    resumed = tool.start(*flags, "--resume")
    resumed.until("Resuming the Job")
    tool.release()
    run = resumed.end()

    assert [(lane["pack"], lane["verdict"]) for lane in run.lanes] == [
        ("done", "passed"),
        ("running", "passed"),
        ("waiting", "failed"),
    ], run.terminal
    assert [lane["run_id"] for lane in run.lanes[:2]] == [
        finished["run_id"],
        job["metadata"]["labels"]["comfy-test.run"],
    ]
    taken_up = tool.folder / run.lanes[1]["dir"]
    assert (taken_up / "session.log").read_text().count("held") == 1
    assert json.loads((taken_up / "lock.json").read_text())["pack"]["name"] == "running"
    assert (run.exit_code, len(list(tool.folder.glob("logs/*")))) == (1, 1)


@pytest.mark.slow
def test_a_lost_node_is_noticed_though_no_connection_closes(tool):
    tool.cluster.needs_to_be_ours()
    started = tool.start(tool.pack("stranded", HELD))
    started.until("held")
    [kubelet] = [child for child in psutil.Process().children(recursive=True) if child.name() == "kubelet"]
    kubelet.suspend()
    try:
        wait_until(lambda: started.terminal.count("Submitting") == 2)
    finally:
        kubelet.resume()
    second_attempt(started)
    tool.release()
    run = started.end()

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    run.finding("retried", "note", "The node local was lost")
