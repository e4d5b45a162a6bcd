"""A lane's folder: the journal, its masking, and the files that follow from it."""

import json
import re
from datetime import datetime

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.folders import claim_run_folder
from comfy_test.host.output.recording import run_and_record
from comfy_test.host.run import exit_code
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from tests.unit.host.samples import journal_and_events, run_started, write

NOW = datetime(2026, 3, 4, 5, 6)


def record(folder, events=(), then=None, secrets=()):
    def steps(journal):
        write(folder, {"videos/a/driver.mp4": ""})
        for t, event in enumerate(events, 100):
            journal.emit(event, t)
        if then:
            raise then

    return run_and_record(folder, run_started(workflows=("a",)), steps, secrets, [])


@pytest.mark.parametrize(
    ("secrets", "text", "shown"),
    [
        (["a.b+c"], "a.b+c axbbc", "*** axbbc"),
        (["key", "key-longer"], "key-longer key", "*** ***"),
        (["line one\r\nline two\n"], "got line two", "got ***"),
        (['pä"ss\\'], json.dumps('pä"ss\\') + repr('pä"ss\\'), "\"***\"'***'"),
        (["p@ss word"], "p%40ss%20word p%40ss+word", "*** ***"),
        (["hf_0123456789abcdefghij"], "hf_0123456789abcdef... hf_012", "***... hf_012"),
        (["", " "], "left alone", "left alone"),
    ],
)
def test_masking(secrets, text, shown):
    journal, events = journal_and_events(secrets)
    journal.log(text)
    assert events[0].text == shown


def test_a_secret_that_is_also_a_word_of_ours_spoils_no_event():
    journal, events = journal_and_events(["install"])
    journal.emit(ev.LevelEnded(level="install", reason="install"))
    assert (events[0].level, events[0].reason) == ("install", "***")


def test_no_file_holds_a_secret(tmp_path):
    said = "the key is s3cr3t"
    events = [
        ev.Step(text=said, chapter=True),
        ev.WorkflowStarted(workflow="a"),
        ev.Log(text=said, source="server"),
        ev.Log(text=said, source="browser"),
        ev.OutputKept(node_id="1", node="Show", text=said),
        ev.Found(finding=finding("error", "node-raised", said, said, detail=said)),
        ev.WorkflowEnded(workflow="a", status="fail", error=said),
        ev.Document(name="crash_dump.log", text=said),
    ]
    record(tmp_path / "lane", events, RuntimeError(said), ["s3cr3t"])
    files = {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert [name for name, content in files.items() if b"s3cr3t" in content] == []
    assert {name.removeprefix("lane/") for name, content in files.items() if b"the key is ***" in content} >= {
        *("events.jsonl", "install.jsonl", "results.json", "index.html", "junit.xml"),
        *("session.log", "server.log", "crash_dump.log", "logs/a.log", "logs/a_console.log"),
    }


@pytest.mark.parametrize(
    ("error", "reason", "code"),
    [
        (None, None, 0),
        (BrokenError("No engine."), "No engine.", 3),
        (KeyboardInterrupt(), "The run was interrupted.", 130),
        (KeyError("bug"), "comfy-test itself failed: KeyError('bug'). session.log has the trace.", 3),
    ],
)
def test_results_are_written_whatever_goes_wrong(tmp_path, error, reason, code):
    run = record(tmp_path / "lane", then=error)
    results = json.loads((run.folder / "results.json").read_bytes())
    assert (results["schema"], results["success"], results["reason"], exit_code([run])) == (1, not code, reason, code)


def test_wrong_usage_that_shows_late_is_raised_after_the_results_are_written(tmp_path):
    with pytest.raises(ConfigError, match=r"^No version \*\*\*$"):
        record(tmp_path / "lane", then=ConfigError("No version s3cr3t"), secrets=["s3cr3t"])
    assert json.loads((tmp_path / "lane/results.json").read_bytes())["verdict"] == "broken"


def test_one_lane_failed_and_another_broken_is_failed(tmp_path):
    failed = record(tmp_path / "1", [ev.WorkflowEnded(workflow="a", status="fail")])
    assert exit_code([record(tmp_path / "2", then=BrokenError("Lost.")), failed]) == 1


def test_a_workflows_files_lie_on_the_videos_clock(tmp_path):
    events = [
        ev.LevelStarted(level="execution"),
        ev.WorkflowStarted(workflow="a"),
        ev.Log(text="é", source="server"),
        ev.Log(text="[Console-log] hi", source="browser"),
        ev.Sampled(at=1, ram_gb=0.5, cpu_cores=2, total_ram_gb=15.6),
        ev.Recorded(frames=(0, 1.5), seconds=2),
        ev.WorkflowEnded(workflow="a", status="pass"),
        ev.WorkflowStarted(workflow="../unknown"),
        ev.Log(text="later", source="server"),
    ]
    folder = record(tmp_path / "lane", events).folder
    assert {path.name: path.read_text("utf-8") for path in (folder / "logs").iterdir()} == {
        "a.log": "é\n",
        "a_console.log": "[Console-log] hi\n",
        "a_resources.csv": "# total_ram_gb=15.6\nt,ram_gb,vram_gb\n1.0,0.5,\n",
        "a_cpu.csv": "t,cpu_cores\n1.0,2.0\n",
    }
    assert not list(tmp_path.rglob("unknown*"))
    frames = json.loads((folder / "videos/a/metadata.json").read_bytes())["frames"]
    assert frames == [{"time": 0, "log_offset": 0}, {"time": 1.5, "log_offset": 3}]
    assert "[01:42] é\n" in (folder / "session.log").read_text("utf-8")
    heading = json.loads((folder / "install.jsonl").read_bytes().splitlines()[0])
    assert (heading["v"], heading["chapters"]) == (1, [{"t": 100, "name": "EXECUTION"}])


def test_reading_a_journal_back(tmp_path):
    file = record(tmp_path / "lane", [ev.Log(text="a\N{LINE SEPARATOR}b")]).folder / "events.jsonl"
    whole = file.read_bytes()
    file.write_bytes(whole[:-5])
    assert [(entry.n, entry.event.type) for entry in read_journal(file)] == [(0, "run_started"), (1, "log")]
    for content, says in ((whole + b"junk\n", "line 4"), (whole.replace(b'"schema":1', b'"schema":2'), "format 2")):
        file.write_bytes(content)
        with pytest.raises(ConfigError, match=says):
            list(read_journal(file))


@pytest.mark.parametrize(
    ("pack", "branch", "folder"),
    [
        ("ComfyUI-Swatches", None, "Swatches-20260304-0506/local"),
        ("ComfyUI-", "fix/a b", "ComfyUI--20260304-0506/fix-a-b"),
        (".узлы: 1", "..", "-узлы- 1-20260304-0506/-"),
    ],
)
def test_a_runs_folder_is_always_two_levels_down(tmp_path, pack, branch, folder):
    assert claim_run_folder(tmp_path, pack, branch, NOW) == tmp_path / folder


def test_runs_of_one_minute_do_not_collide(tmp_path):
    names = [claim_run_folder(tmp_path / "new", "P", None, NOW).parent.name for _ in range(3)]
    assert names == ["P-20260304-0506", "P-20260304-0506-2", "P-20260304-0506-3"]


def test_a_logs_folder_that_cannot_be_made(tmp_path):
    with pytest.raises(ConfigError, match="Name another with --logs"):
        claim_run_folder(write(tmp_path, {"file": ""}) / "file", "P", None, NOW)


def test_the_page_of_a_very_long_log_has_its_ends_and_the_logs_have_every_line(tmp_path, monkeypatch):
    monkeypatch.setattr("comfy_test.host.output.reports._MOST_LOG_BYTES", 20_000)
    lines = [ev.Log(text=f"Line {number}.", source="server") for number in range(3000)]
    record(tmp_path, [ev.WorkflowStarted(workflow="a"), *lines, ev.WorkflowEnded(workflow="a", status="pass")])
    page = (tmp_path / "index.html").read_text("utf-8")

    shown, left_out = re.findall(r'"output","Line (\d+)\."', page), re.findall(r"([\d,]+) lines are left out", page)
    assert (shown[0], shown[-1], len(shown) < 400) == ("0", "2999", True)
    assert len(shown) + sum(int(count.replace(",", "")) for count in left_out) == 3000
    assert (tmp_path / "logs/a.log").read_text().splitlines() == [line.text for line in lines]
