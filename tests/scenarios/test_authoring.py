"""What the author of a scenario uses: `init`, children, a pack that extends another, traces, and a chosen redo."""

import zipfile

from comfy_test.scenarios.store.runs import runs_in
from tests.e2e.harness import write

TEST = """
import pathlib, pytest
from shared import WORD

@pytest.mark.scenario(rubric="fit", children={"refine": {"title": "Refine it", "prompt": "Darker."}})
def test_one(page, attempt):
    page.goto("/")
    with attempt.child("refine"):
        attempt.text(attempt.id, attempt.prompt)
        attempt.score_on()
    assert pathlib.Path(%r).exists(), WORD
"""


def test_init_writes_a_pack_that_loads_and_overwrites_nothing(bench):
    extension = write(bench.folder / 'my "new" pack', {"__init__.py": ""})

    assert "__init__.py" in bench.do("init", bench.folder, code=2)
    bench.do("init", extension)
    assert bench.json("list", extension, "--site", bench.address)["pack"]["title"] == 'my "new" pack'
    assert "exists already" in bench.do("init", extension, code=2)
    assert "no display" in bench.do("run", extension, "--headed", code=2)


def test_a_failed_attempt_has_a_trace_which_a_chosen_redo_keeps(bench):
    bench.declare('[rubric]\nfit = {}\n[tasks]\nword = { run = "shared:word" }')
    bench.write("shared.py", "WORD = 'of the first pack'\nword = lambda site: WORD")
    bench.write("test_other.py", "def test_other(): pass")
    files = {"scenarios.toml": 'extends = "../my pack"\ntitle = "Second"', "test_a.py": TEST % str(bench.folder / "ok")}
    second = write(bench.folder / "second", files)

    (attempt,) = bench.json("run", second, code=1)[0]["attempts"]
    run = bench.run
    assert "of the first pack" in attempt["reason"] and "of the first pack" in bench.do("task", second, "word")
    assert [(each["title"], each["rubric"]) for each in (attempt, *attempt["children"])] == [
        ("One", ["fit"]),
        ("Refine it", []),
    ]
    assert [(each.name, each.text) for each in run.record("one.1").children["refine"].texts] == [
        ("one/refine", "Darker.")
    ]

    (bench.folder / "ok").touch()
    assert "Did you mean 'one.1'" in bench.do("redo", "--attempt", "one.2", code=2)
    bench.do("redo", "--attempt", "one.1")
    assert [each.status for each in run.takes()] == ["failed", "passed"]
    assert "trace.trace" in zipfile.ZipFile(run.files_of("one.1", 1) / "trace.zip").namelist()
    assert not (run.files_of("one.1", 2) / "trace.zip").exists()

    bench.do("overrule", run.id, "one.1", "failed", "--note", "It is too dark.")
    assert bench.json("list")[0]["verdict"] == "failed"
    assert "--yes" in bench.do("delete", run.id, code=2)
    bench.do("delete", run.id, "--yes")
    assert not runs_in(bench.logs)
