"""Runs that are cut short at an awkward moment, or whose tests never get to run."""

import pytest

from comfy_test.scenarios import control
from comfy_test.scenarios.model.run import Attempt
from comfy_test.scenarios.plan import overdue, to_redo
from comfy_test.scenarios.store.runs import RunFolder
from comfy_test.scenarios.supervisor.main import supervise
from tests.scenarios.harness import PATIENCE, WITH_LIBRARY

SAVES = """
import pytest
from gate import wait_at

@pytest.mark.scenario(attempts=2)
def test_it(site):
    site.post("assistant/save", {"name": "Run's", "prompt": ""})
    wait_at("it")
"""
CHAIN = """
import pytest
from gate import wait_at

def test_first(attempt):
    1 / 0
    attempt.produce()

@pytest.mark.scenario(needs="first")
def test_second():
    wait_at("second")
    assert False
"""


def test_what_was_skipped_is_due_once_its_item_exists():
    def attempt(test, status, **fields):
        return Attempt(key=test, test=test, status=status, number=1, title="", section="", started="", **fields)

    skipped = [attempt("b", "skipped", lacked="a"), attempt("c", "skipped", lacked="b")]

    assert overdue([attempt("a", "passed", item=0), *skipped]) == {"b", "c"}
    assert to_redo([attempt("a", "passed", item=0), *skipped]) == {"b", "c"}
    assert overdue([attempt("a", "broken"), *skipped]) == to_redo([attempt("a", "passed"), *skipped]) == set()


@pytest.mark.slow
@pytest.mark.parametrize("way_on", ["resume", "redo"])
def test_a_redo_that_is_stopped_before_a_dependant_has_not_passed(bench, way_on):
    bench.write("test_it.py", CHAIN)
    bench.do("run", bench.pack, code=3)
    bench.write("test_it.py", CHAIN.replace("1 / 0", "pass"))
    redoing = bench.start("redo")
    bench.reach("second")
    bench.do("stop")

    assert "scenario resume" in bench.finish(redoing, code=130)[0]
    bench.open("second")
    bench.do(way_on, code=1)
    assert bench.statuses() == {"first.1": "passed", "second.1": "failed"}


@pytest.mark.slow
def test_the_teardown_never_meets_the_library_that_the_user_took_back(bench, site):
    bench.declare('teardown = "more:teardown"' + WITH_LIBRARY)
    bench.write("more.py", 'def teardown(site): site.post("assistant/replace", {"styles": []})')
    bench.write("test_it.py", SAVES)
    users, running = site.data(), bench.start("run", bench.pack)
    bench.reach("it")
    bench.run.ask("pause")
    bench.open("it")
    bench.wait_for_state("paused")
    bench.task("put-back")
    bench.run.ask("stop")
    bench.finish(running, code=130)

    assert "replace" in site.actions
    assert site.data() == users


@pytest.mark.slow
def test_the_library_comes_back_when_nobody_reads_the_output(bench, site):
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", SAVES)
    bench.open("it")
    users = site.data()

    def as_head_does(moment, action):
        if action == "back_up" and "save" in site.actions:
            running.stdout.close()

    site.trap = as_head_does
    running = bench.start("run", bench.pack)
    with running.stderr:
        running.wait(PATIENCE)

    assert running.stdout.closed
    assert site.data() == users


@pytest.mark.slow
def test_the_library_comes_back_when_the_logs_folder_is_full(bench, site, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.folder))
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", SAVES)
    bench.open("it")
    users, save = site.data(), RunFolder.save_progress

    def until_full(folder, progress):
        if "save" in site.actions:
            raise OSError(28, "No space left on device")
        save(folder, progress)

    monkeypatch.setattr(RunFolder, "save_progress", until_full)
    with pytest.raises(OSError, match="No space"):
        supervise(control.create(bench.pack, bench.logs), (), lambda _: None)

    assert site.data() == users


@pytest.mark.slow
def test_a_test_that_pytest_never_calls_is_broken(bench):
    bench.write("pytest.ini", "[pytest]\naddopts = --setup-only")
    bench.write("test_it.py", "def test_it(): assert False")

    assert "never called" in bench.do("run", bench.pack, code=3)


@pytest.mark.slow
def test_the_logs_may_lie_in_the_pack(bench):
    bench.write("test_it.py", "def test_it(): pass")

    for _ in range(2):
        assert "edited" not in bench.do("run", bench.pack, "--logs", bench.pack / "logs")


@pytest.mark.slow
def test_a_helpers_assertion_counts_under_python_optimize(bench):
    bench.write("checks.py", "def check(): assert False")
    bench.write("test_it.py", "from checks import check\ndef test_it(): check()")

    bench.do("run", bench.pack, code=1, PYTHONOPTIMIZE="1")
