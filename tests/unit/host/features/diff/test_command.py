import json
import shutil

import pytest

from tests.unit.host.features.diff.runs import error, run, store

FILES = {"__init__.py": "import tintlib\n", "requirements.txt": "TintLib>=1\n", "old.txt": "x"}


def test_a_breaking_release_is_first_in_text_and_json(cli, tmp_path):
    a = store(tmp_path / "a", run(), FILES)
    b = store(tmp_path / "b", run(error(file="__init__.py"), brought={"tintlib": "2.0.0"}), FILES)
    text = cli("diff", a, b)
    assert (text.code, text.out.splitlines()[1]) == (0, "  1. package tintlib  1.4.0 -> 2.0.0")
    assert "__init__.py imports this package" in text.out
    assert "the pack requires it" in text.out
    document = json.loads(cli("diff", a, b, "--json").out)
    assert (document["schema"], document["causes"][0]["name"], document["b"]["verdict"]) == (1, "tintlib", "failed")


def test_identical_runs_take_one_line(cli, tmp_path):
    a, b = store(tmp_path / "a", run(), FILES), store(tmp_path / "b", run(run_id="r2", seconds=2), FILES)
    done = cli("diff", a / "lock.json", shutil.make_archive(tmp_path / "artifact", "zip", b))
    assert (done.code, done.out) == (0, "The runs are identical (verdict: passed).\n")


def test_changed_files_come_from_the_copies_and_a_damaged_copy_is_said(cli, tmp_path):
    a = store(tmp_path / "a", run(), FILES)
    b = store(tmp_path / "b", run(), {"__init__.py": "", "requirements.txt": FILES["requirements.txt"], "new.py": ""})
    files = [line.split()[1:] for line in cli("diff", a, b).out.splitlines() if line.startswith("  file")]
    assert files == [["__init__.py", "changed"], ["new.py", "added"], ["old.txt", "removed"]]
    (b / ".source" / "Pack.json").write_text("{")
    done = cli("diff", a, b)
    assert (done.code, "new.py" in done.out, "B has no intact copy" in done.out) == (0, False, True)


def test_lanes_are_chosen(cli, tmp_path):
    for lane, python in (("one", "3.12.1"), ("two", "3.13.5")):
        store(tmp_path / "run" / lane, run(lane=lane, python=python))
    assert "identical" in cli("diff", "run", "run", "--lane", "two").out
    assert "Python  3.12.1 -> 3.13.5" in cli("diff", "run", "run", "--lane", "one", "--lane", "two").out
    for flags in ([], ["--lane", "three"], ["--lane", "one"] * 3):
        assert cli("diff", "run", "run", *flags).code == 2


@pytest.mark.parametrize(("content", "said"), [(None, "There is no"), ("{", "not JSON"), ('{"schema": 9}', "Update")])
def test_bad_input_is_refused(cli, tmp_path, content, said):
    if content:
        (tmp_path / "bad.json").write_text(content)
    done = cli("diff", store(tmp_path / "a", run()), "bad.json", "--json")
    assert (done.code, done.out, said in done.err) == (2, "", True)


def test_a_runs_words_stay_text(cli, tmp_path):
    words = "[bold]x[/no] :smile: \x1b[2J\r\nRUNS"
    a = store(tmp_path / "a", run(nodes={words: {}}))
    b = store(tmp_path / "b", run(error(words, words, file=words), brought={words: words}))
    out = cli("diff", a, b).out
    assert "[bold]x[/no] :smile:" in out
    assert ("\x1b" in out, "\r" in out, out.splitlines().count("RUNS")) == (False, False, 1)
    assert json.loads(cli("diff", a, b, "--json").out)["breaking"][0]["node"] == words
