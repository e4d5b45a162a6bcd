"""A run's folder stays true when the process is killed, the disk fills up or the tool itself fails."""

import errno
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from comfy_test.errors import BrokenError
from comfy_test.host import run as running
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.recording import run_and_record
from tests.unit.host.samples import run_started

HELD = """
import pathlib, sys
from comfy_test.host.output.recording import run_and_record
from comfy_test.model.event import LevelStarted
from tests.unit.host.samples import run_started

def steps(journal):
    journal.emit(LevelStarted(level="install"))
    print(flush=True)
    input()

run_and_record(pathlib.Path(sys.argv[1]), run_started(levels=("install", "execution")), steps, [], [])
"""


def test_the_report_gives_a_killed_run_its_results_and_leaves_a_living_one_alone(cli, tmp_path):
    lane, pipes = tmp_path / "logs/Pack-1/local/linux-cpu", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HELD, lane], cwd=Path(__file__).parents[3], **pipes) as process:
        process.stdout.readline()
        assert (cli("report", tmp_path / "logs", "--no-open").code, (lane / "results.json").exists()) == (0, False)
        process.kill()

    assert cli("report", tmp_path / "logs", "--no-open").code == 0
    results = json.loads((lane / "results.json").read_bytes())
    assert (results["verdict"], [level["status"] for level in results["level_results"]]) == (
        "broken",
        ["broken", "skipped"],
    )
    assert [*lane.glob(".*")] == []


@contextmanager
def small_disk(folder):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=5m", "tmpfs", folder]
    if sys.platform != "linux" or not shutil.which("mount") or subprocess.call(mount):
        pytest.skip("needs the right to mount a tmpfs")
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


def test_a_disk_that_fills_up_leaves_whole_events_and_broken_results(tmp_path):
    def steps(journal):
        for _ in range(1000):
            journal.log("x" * 30_000)

    with small_disk(tmp_path / "disk") as disk:
        run = run_and_record(disk / "lane", run_started(), steps, [], [])

        assert "is full" in run.results.reason
        assert json.loads((run.folder / "results.json").read_bytes())["verdict"] == "broken"
        assert [*read_journal(run.folder / "events.jsonl")][-1].event.outcome == "broken"


@pytest.mark.parametrize(
    ("fault", "says"),
    [(OSError(errno.ENOSPC, "No space left"), "is full"), (KeyError("a"), "comfy-test itself.\nTraceback")],
)
def test_a_fault_outside_any_lane_is_not_the_packs(cli, pack, monkeypatch, fault, says):
    def fail(*_):
        raise fault

    monkeypatch.setattr(running, "claim_run_folder", fail)

    ended = cli("docker", "run", pack)
    assert (ended.code, says in ended.err) == (3, True), ended.err


@pytest.mark.parametrize("content", ["", '{"schema": 1, "pa'])
def test_the_report_writes_damaged_results_again(cli, tmp_path, content):
    run = run_and_record(tmp_path / "logs/Pack-1/local/linux-cpu", run_started(), lambda _: None, [], [])
    whole = (run.folder / "results.json").read_bytes()
    (run.folder / "results.json").write_text(content)

    assert (cli("report", tmp_path / "logs", "--no-open").code, (run.folder / "results.json").read_bytes()) == (
        0,
        whole,
    )


def test_a_folder_that_is_removed_during_the_run_gets_one_line(tmp_path):
    with pytest.raises(BrokenError, match="was removed during the run"):
        run_and_record(tmp_path / "lane", run_started(), lambda _: shutil.rmtree(tmp_path / "lane"), [], [])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_output_that_a_full_disk_lost_is_no_success(pack):
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([sys.executable, "-m", "comfy_test", "lint", pack], stdout=full, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr.count(b"\n"), b"could not be written" in done.stderr) == (3, 1, True)
