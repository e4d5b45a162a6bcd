import json
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from tests.unit.host.features.sweep.scripted import packs_in
from tests.unit.host.samples import commit, write

MOVED = "ImportError: cannot import name 'tiled' from 'comfy.utils' (/home/comfy/ComfyUI/comfy/utils.py)"


def test_each_pack_has_its_usual_folder_and_one_that_cannot_be_tested_stops_no_other(sweep, tmp_path):
    packs = packs_in(tmp_path, {"a": "", "b": MOVED, "c": "", "d": MOVED})
    write(packs[2], {"comfy-test.toml": "[test"})

    done = sweep(*packs, f"file://{tmp_path}/absent", packs[0], "--lane", "linux-cpu,linux-cpu-slim", "-j", 3)

    expected = {"a": "passed", "b": "failed", "c": "broken", "d": "failed", "absent": "broken"}
    assert (done.code, done.verdicts) == (1, [pair for pair in expected.items() for _ in range(2)])
    first = Path(json.loads(done.out)[0]["dir"])
    assert first.relative_to(tmp_path / "logs").parts[::2] == (done.folder.name, "local")
    assert (first.parent / "index.html").is_file()
    assert "2 packs     import-failed  ImportError: cannot import name 'tiled' from 'comfy.utils' (…)" in done.err
    assert "5 packs, 10 lanes: 4 failed, 4 broken, 2 passed" in done.err


def test_resume_runs_only_what_has_no_verdict_or_has_changed(sweep, launcher, tmp_path):
    packs = packs_in(tmp_path, {"passes": "", "fails": MOVED, "unlucky": "", "edited": "", "killed": "", "new": ""})
    launcher.outage = {"unlucky"}
    killed = Path(json.loads(sweep(*packs[:5]).out)[4]["dir"])
    (killed / "junit.xml").unlink()
    write(packs[3], {"outcome": MOVED})
    launcher.outage = set()
    with next(tmp_path.glob("logs/sweep-*/sweep.jsonl")).open("a") as ledger:
        ledger.write('{"type":"pla')

    done = sweep(*packs, "--resume")

    assert launcher.ran == ["killed", "unlucky", "edited", "new"]
    assert [verdict for _, verdict in done.verdicts] == ["passed", "failed", "passed", "failed", "passed", "passed"]
    assert (sweep(*packs, "--resume").verdicts, launcher.ran) == (done.verdicts, [])
    assert len(list(tmp_path.glob("logs/sweep-*"))) == 1


def test_a_finished_remote_pack_is_not_even_fetched_again(sweep, tmp_path):
    commit(remote := tmp_path / "remote", {"__init__.py": "", "outcome": ""})
    sweep(f"file://{remote}", "--resume")
    shutil.rmtree(remote)

    assert sweep(f"file://{remote}", "--resume").verdicts == [("remote", "passed")]


def test_resume_keeps_to_the_comfyui_that_the_sweep_began_with(sweep, launcher, tmp_path):
    first = commit(tmp_path / "ComfyUI", {"requirements.txt": ""})
    flags = [*packs_in(tmp_path, {"a": "", "b": ""}), "--comfyui-repo", tmp_path / "ComfyUI"]
    (Path(json.loads(sweep(*flags).out)[1]["dir"]) / "junit.xml").unlink()
    later = commit(tmp_path / "ComfyUI", {"main.py": ""})

    sweep(*flags, "--resume")
    sweep(*flags)

    assert launcher.commits == [first, first, first, later, later]


def test_a_sweep_that_has_ended_is_not_resumed_for_a_newer_comfyui(sweep, launcher, tmp_path):
    first = commit(remote := tmp_path / "ComfyUI", {"requirements.txt": ""})
    flags = [*packs_in(tmp_path, {"a": "", "b": ""}), "--comfyui-repo", remote.as_uri(), "--resume"]
    launcher.outage = {"b"}
    sweep(*flags)
    sweep(*flags)
    later = commit(remote, {"main.py": ""})

    sweep(*flags)
    sweep(*flags, "--comfyui-version", first)

    assert launcher.commits == [first, first, first, later, later, first, first]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_folder_whose_name_is_not_utf8_is_swept(sweep, tmp_path):
    assert sweep(*packs_in(tmp_path, {"caf\udce9": "", "b": ""})).verdicts == [("caf_", "passed"), ("b", "passed")]


def test_lost_nodes_are_a_regression(cli, sweep, tmp_path):
    packs = packs_in(tmp_path, {"shrinks": "", "grows": ""})
    sweep(write(packs[0], {"nodes": "Blur Sharpen"}), write(packs[1], {"nodes": "Blur"}))
    sweep(write(packs[0], {"nodes": "Blur"}), write(packs[1], {"nodes": "Blur Sharpen"}))
    before, after = sorted(tmp_path.glob("logs/sweep-*"))

    done = cli("report", after, "--against", before, "--no-open")

    assert done.err.splitlines()[2] == "    shrinks linux-cpu: The pack no longer registers Sharpen."
    assert "1 unchanged" in done.err and "no longer registers Sharpen" in (after / "index.html").read_text()


def test_resume_refuses_other_flags_and_a_sweep_that_is_still_going(sweep, launcher, tmp_path):
    packs = packs_in(tmp_path, {"a": "", "b": ""})
    (Path(json.loads(sweep(*packs, "--env", "KEY=private").out)[1]["dir"]) / "junit.xml").unlink()
    [folder] = tmp_path.glob("logs/sweep-*")

    stricter = sweep(*packs, "--env", "KEY=private", "--resume", "--strict")
    with FileLock(folder / ".lock"):
        busy = sweep(*packs, "--env", "KEY=private", "--resume")

    assert (stricter.code, busy.code, launcher.ran) == (2, 2, [])
    assert "a different --strict" in stricter.err and "still working" in busy.err
    assert "private" not in (folder / "sweep.jsonl").read_text()


def test_a_ledger_cannot_lead_out_of_the_logs_folder(sweep, tmp_path):
    packs = packs_in(tmp_path, {"a": "", "b": ""})
    sweep(*packs)
    with next(tmp_path.glob("logs/sweep-*/sweep.jsonl")).open("a") as ledger:
        print(json.dumps({"type": "placed", "pack": str(packs[0]), "folder": "../.", "lanes": ["b"]}), file=ledger)

    done = sweep(*packs, "--resume")

    assert (done.code, packs[1].is_dir(), "line 5" in done.err) == (2, True, True)


@pytest.mark.parametrize("flags", [["--levels", "instal"], ["--python", "2.7"], ["--update-goldens"], ["absent"]])
def test_wrong_usage_is_said_once_before_any_pack(sweep, tmp_path, flags):
    done = sweep(*packs_in(tmp_path, {"a": "", "b": ""}), *flags)

    assert (done.code, (tmp_path / "logs").exists()) == (2, False)


def test_report_says_which_packs_a_change_broke(cli, sweep, launcher, tmp_path):
    other = "KeyError: 'x'"
    sweep(*packs_in(tmp_path, {"breaks": "", "mended": MOVED, "same": MOVED, "worse": other, "lost": ""}))
    launcher.outage = {"lost"}
    sweep(*packs_in(tmp_path, {"breaks": MOVED, "mended": "", "same": MOVED, "worse": MOVED, "lost": ""}))
    before, after = sorted(tmp_path.glob("logs/sweep-*"))

    done = cli("report", after, "--against", before, "--no-open")

    assert (done.code, done.out) == (0, f"{after / 'index.html'}\n")
    assert done.err.splitlines()[2].startswith("    breaks linux-cpu: breaks can't be imported: ImportError")
    assert done.err.endswith("1 fail for a new cause, 1 pass now, 1 unchanged, 1 not compared\n")
    assert cli("report", tmp_path / "logs", "--no-open").out == done.out
    assert cli("report", after, "--against", tmp_path).code == 2


def test_a_comparison_is_still_on_the_page_after_resume(cli, sweep, tmp_path):
    before = sweep(*packs_in(tmp_path, {"a": "", "b": ""})).folder
    after = sweep(*(packs := packs_in(tmp_path, {"a": MOVED, "b": ""}))).folder
    cli("report", after, "--against", "previous", "--no-open")

    assert sweep(*packs, "--resume").folder == after
    assert f"Since {before.name}" in (after / "index.html").read_text()


def test_a_named_sweep_is_continued_whatever_has_moved_and_another_name_starts_anew(sweep, launcher, tmp_path):
    first = commit(tmp_path / "ComfyUI", {"requirements.txt": ""})
    flags = [*packs_in(tmp_path, {"a": "", "b": ""}), "--comfyui-repo", tmp_path / "ComfyUI", "--name"]
    launcher.outage = {"b"}
    monday = sweep(*flags, "monday").folder
    write(tmp_path / "logs/sweep-damaged", {"sweep.jsonl": "{}\n"})
    later, launcher.outage = commit(tmp_path / "ComfyUI", {"main.py": ""}), set()

    assert (sweep(*flags, "monday").folder, sweep(*flags, "tuesday").folder != monday) == (monday, True)
    assert launcher.commits == [first, first, first, later, later]
    assert "another --name" in sweep(*flags, "monday", "--strict").err


def test_report_opens_a_single_run_that_is_newer_than_the_last_sweep(cli, sweep, tmp_path):
    packs = packs_in(tmp_path, {"a": "", "b": ""})
    sweep(*packs)
    single = json.loads(sweep(packs[0]).out)[0]["dir"]

    assert cli("report", tmp_path / "logs", "--no-open").out == f"{Path(single, 'index.html')}\n"


@pytest.mark.parametrize("older", [True, False])
def test_a_sweep_from_before_stand_ins_goes_on_without_them(sweep, tmp_path, older):
    packs = packs_in(tmp_path, {"a": "", "b": "", "c": "", "d": ""})
    sweep(*packs[:2])
    if older:
        ledger = next(tmp_path.glob("logs/sweep-*/sweep.jsonl"))
        ledger.write_text(ledger.read_text().replace('"--no-stand-ins":false,', ""))

    for count in (3, 4):
        folder = Path(json.loads(sweep(*packs[:count], "--resume").out)[-1]["dir"])
        assert json.loads((folder / "lock.json").read_bytes())["settings"]["stand_ins"] is not older
