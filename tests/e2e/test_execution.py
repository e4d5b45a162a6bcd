"""Workflows in the real browser: a crash, a hang and an exception, then a healthy one, and its film."""

import json
import signal
import subprocess
from itertools import pairwise

import av
import pytest

from tests.e2e.harness import COMMAND, bundle, copy_of, docker_run

TIMEOUT = 12
FAULTS = ["native-crash", "node-deadlocks", "node-hangs", "node-raised"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("execution")
    pack = bundle(folder / "seeded", [*FAULTS, "slow-node"])
    return docker_run(pack, folder, "--timeout", TIMEOUT)


def test_each_workflow_gets_its_own_verdict(run):
    statuses = {name: workflow["status"] for name, workflow in run.workflows.items()}

    assert run.exit_code == 1
    assert statuses == dict.fromkeys(FAULTS, "fail") | {"slow-node": "pass", "lock-is-busy": "pass"}
    assert sorted(found["code"] for found in run.complaints) == FAULTS


def test_an_exception_names_its_node_and_line(run):
    run.finding(
        "node-raised", "error", "the radius must be odd", node="Raises", file="node_raised/__init__.py", line=10
    )
    assert "the radius must be odd" in (run.folder / "logs/node-raised.log").read_text()


def test_a_hang_names_its_node_and_stack(run):
    found = run.finding("node-hangs", "error", f"after {TIMEOUT} s", node="Spins", file="node_hangs/__init__.py")

    assert 'node_hangs/__init__.py", line 14, in run' in found["detail"]


def test_a_deadlock_names_its_lock_and_both_lines(run):
    where = {"node": "Relocks", "file": "node_deadlocks/__init__.py", "line": 23}

    assert "line 20, in run" in run.finding("node-deadlocks", "error", "`self.lock`", **where)["detail"]


def test_a_crash_names_its_signal_and_node(run):
    run.finding("native-crash", "error", "SIGSEGV", node="Crashes", file="native_crash/__init__.py", line=13)
    assert "string_at" in (run.folder / "crash_dump.log").read_text()


def test_the_video_moves_and_is_as_long_as_the_run(run):
    with av.open(run.folder / "videos/slow-node/driver.mp4") as video:
        stream, seconds = video.streams.video[0], video.duration / av.time_base
        frames = [(frame.time, bytes(frame.planes[0])) for frame in video.decode(stream)]
        assert (stream.codec.name, stream.format.name, stream.width, stream.height) == ("h264", "yuv420p", 1920, 1080)
    metadata = json.loads((run.folder / "videos/slow-node/metadata.json").read_text())
    events = [json.loads(line) for line in (run.folder / "events.jsonl").read_text().splitlines()]
    began, cut = ([entry["t"] for entry in events if entry["event"]["type"] == kind][-1] for kind in KINDS)

    assert len({picture for _, picture in frames}) >= 4
    assert seconds >= 4  # The node sleeps that long.
    assert seconds == pytest.approx(cut - began, abs=1)  # By the runner's clock, which is not the recorder's.
    assert seconds == pytest.approx(run.workflows["slow-node"]["duration_seconds"], abs=0.05)
    assert [frame["time"] for frame in metadata["frames"]] == pytest.approx([time for time, _ in frames], abs=0.002)
    assert len(frames) <= 5 * seconds + 2


KINDS = ("workflow_started", "recorded")


def test_the_log_and_the_samples_lie_on_the_videos_clock(run):
    metadata = json.loads((run.folder / "videos/slow-node/metadata.json").read_text())
    offsets = [frame["log_offset"] for frame in metadata["frames"]]
    total, heading, *rows = (run.folder / "logs/slow-node_resources.csv").read_text().splitlines()
    times = [float(row.split(",")[0]) for row in rows]

    assert offsets == sorted(offsets)
    assert len(set(offsets)) >= 4
    assert (total.partition("=")[0], heading) == ("# total_ram_gb", "t,ram_gb,vram_gb")
    assert len(times) >= 4
    assert all(earlier <= later <= metadata["total_time"] + 1 for earlier, later in pairwise(times))
    assert run.workflows["slow-node"]["resources"]["ram"]["peak"] > 0.1


@pytest.mark.slow
def test_ctrl_c_removes_the_containers_and_leaves_true_results(tmp_path):
    command = [*COMMAND, "docker", "run", copy_of("node-hangs", tmp_path), "--logs", tmp_path / "logs"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert any("Running node-hangs" in line for line in process.stdout)
        start = json.loads(next(tmp_path.glob("logs/*/*/*/events.jsonl")).read_text().partition("\n")[0])
        containers = ["docker", "ps", "--all", "--quiet", f"--filter=label=comfy-test.run={start['event']['run_id']}"]
        running = subprocess.check_output(containers).split()
        process.send_signal(signal.SIGINT)
        ending = process.stdout.read()
    results = json.loads(next(tmp_path.glob("logs/*/*/*/results.json")).read_text())
    levels = {level["name"]: level["status"] for level in results["level_results"]}

    assert (len(running), process.returncode, subprocess.check_output(containers)) == (3, 130, b"")
    assert "INTERRUPTED" in ending
    assert (results["success"], results["interrupted"], results["summary"]["passed"]) == (False, True, 0)
    assert (levels["validation"], levels["execution"]) == ("passed", "broken")


def test_a_workflow_that_waits_for_its_user_is_skipped(tmp_path):
    run = docker_run(copy_of("waits-for-user", tmp_path), tmp_path, "--levels", "execution", "--timeout", "90")

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    assert run.workflows["pauses"]["error"] == "needs its user's answer to Asks"
    assert run.workflows["runs-through"]["status"] == "pass"
