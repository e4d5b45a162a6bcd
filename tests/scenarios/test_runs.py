"""The supervisor, through the command line."""

import signal

import pytest

from comfy_test.scenarios import control
from comfy_test.scenarios.store.runs import runs_in
from tests.scenarios.harness import WITH_LIBRARY, until

GATED = """
import pytest
from gate import wait_at

@pytest.mark.scenario(attempts=3)
def test_it(site, attempt):
    wait_at(str(attempt.number))
    site.post("assistant/save", {"name": f"Run's {attempt.number}", "prompt": ""})
    attempt.text("version", "first")
"""
NEEDY = """
import pytest

def test_saves(site, attempt):
    site.post("assistant/save", {"name": "Item", "prompt": ""})
    attempt.produce("Item")

@pytest.mark.scenario(needs="saves")
def test_clicks(site, page, attempt):
    page.goto(site.url)
    page.get_by_role("button", name="Hello").click(timeout=300)
    assert site.post("assistant/state", {})["styles"][-1]["name"] == attempt.item_of("saves")
    attempt.produce()

@pytest.mark.scenario(needs="clicks")
def test_last():
    pass
"""


def test_two_runs_on_one_site_go_one_after_the_other(bench, site):
    bench.write("test_it.py", GATED)
    first = bench.start("run", bench.pack)
    bench.reach("1")
    holder = bench.run
    second = bench.start("run", bench.pack, "--site", site.url.replace("127.0.0.1", "LOCALHOST").rstrip("/"))
    until(lambda: len(runs_in(bench.logs)) == 2)
    bench.wait_for_state("waiting")

    assert holder.id in bench.run.progress().doing
    order = []
    site.trap = lambda moment, _: order.append((len(holder.attempts()), len(bench.run.attempts())))
    for gate in "123":
        bench.open(gate)
    bench.finish(first)
    assert f"Waiting for the run {holder.id}" in bench.finish(second)[0]
    assert order[::2] == [(0, 0), (1, 0), (2, 0), (3, 0), (3, 1), (3, 2)]


@pytest.mark.slow
@pytest.mark.parametrize("cleaned_up", [False, True])
def test_redo_mends_the_broken_after_an_edit(bench, site, cleaned_up):
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", NEEDY)
    users = site.data()
    assert "scenario redo" in bench.do("run", bench.pack, "--test", "LAST", code=3)
    assert bench.statuses() == {"saves.1": "passed", "clicks.1": "broken", "last.1": "skipped"}
    if cleaned_up:
        bench.delete_every_backup()

    bench.write("test_it.py", NEEDY.replace('"Hello").click(timeout=300)', '"Greet").click()'))
    said = bench.do("redo")

    assert {key: (each.status, each.take) for key, each in bench.run.attempts().items()} == {
        "saves.1": ("passed", 1),
        "clicks.1": ("passed", 2),
        "last.1": ("passed", 2),
    }
    assert ("Running saves again" in said) == cleaned_up
    assert not list(bench.run.path.rglob("*.mp4"))
    assert site.data() == users
    assert "no broken attempt" in bench.do("redo", code=2)


@pytest.mark.slow
def test_an_item_that_cannot_be_made_again_leaves_its_dependant_broken(bench):
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", NEEDY)
    bench.do("run", bench.pack, code=3)
    bench.delete_every_backup()
    bench.write("test_it.py", NEEDY.replace('attempt.produce("Item")', "1 / 0"))

    assert "could not make its item again" in bench.do("redo", code=3)


def test_an_edit_takes_effect_from_the_next_attempt_unless_it_does_not_load(bench):
    bench.write("test_it.py", GATED)
    running = bench.start("run", bench.pack)
    bench.reach("1")
    bench.write("test_it.py", GATED + "def (")
    bench.open("1")
    bench.reach("2")
    assert "SyntaxError" in bench.run.progress().pack_error
    bench.write("test_it.py", GATED.replace("first", "second") + "def test_new(): pass")
    bench.open("2")
    bench.open("3")
    bench.finish(running)

    assert [bench.run.record(f"it.{n}").evidence.texts[0].text for n in (1, 2, 3)] == ["first", "first", "second"]
    assert bench.statuses()["new.1"] == "passed"
    assert bench.run.progress().pack_error is None


@pytest.mark.slow
@pytest.mark.parametrize("how", ["command", "Ctrl-C"])
def test_a_stopped_run_gives_the_library_back_and_gets_its_own_again(bench, site, how):
    bench.declare(WITH_LIBRARY)
    bench.write("test_it.py", GATED)
    users, running = site.data(), bench.start("run", bench.pack, "--set", "putBack=on")
    bench.open("1")
    bench.reach("2")
    assert "Pause the run first" in bench.task("put-back", code=2)
    assert f"Live: the library of run {bench.run.id}" in bench.task("report")
    assert "already in progress" in bench.do("resume", code=2)
    bench.do("stop") if how == "command" else running.send_signal(signal.SIGINT)

    assert "1 passed, 2 left" in bench.finish(running, code=130)[0]
    assert site.data() == users
    assert "is unfinished" in bench.task("clean-up", code=2)
    bench.write("test_it.py", "def (")
    running = bench.start("resume")
    bench.open("2")
    bench.reach("3")
    assert site.names() == ["Mine", "Run's 1", "Run's 2"]
    bench.open("3")
    assert "doesn't load" in bench.finish(running)[0]
    assert site.data() == users
    assert bench.json("list")[0]["facts"] == {"resumed": "True"}


@pytest.mark.slow
def test_a_detached_run_is_paused_and_resumed_and_a_dead_holder_frees_the_site(bench, monkeypatch):
    monkeypatch.setenv("HOME", str(bench.folder))
    bench.write("test_it.py", GATED)
    doomed = bench.start("run", bench.pack)
    bench.reach("1")
    control.start(run := control.create(bench.pack, bench.logs))
    try:
        bench.wait_for_state("waiting")
        doomed.kill()
        bench.wait_for_state("running")
        bench.do("pause")
        bench.open("1")
        bench.wait_for_state("paused")
        assert (run.progress().done, run.progress().planned) == (1, 3)
    finally:
        for gate in "123":
            bench.open(gate)
        bench.do("resume")
    bench.wait_for_state("finished")
    assert run.progress().counts == {"passed": 3}


@pytest.mark.slow
def test_an_attempt_that_never_ends_is_cut_short_with_its_evidence(bench):
    bench.declare("attempt_minutes = 0.25")
    bench.write(
        "test_it.py",
        """
        def test_hangs(page, site, attempt):
            page.goto(site.url)
            attempt.step("Waiting")
            page.wait_for_timeout(10**8)

        def test_next():
            pass
        """,
    )
    bench.do("run", bench.pack, code=3)

    record = bench.run.record("hangs.1")
    assert bench.statuses() == {"hangs.1": "broken", "next.1": "passed"}
    assert (record.evidence.steps[0].text, record.video) == ("Waiting", "video.mp4")


@pytest.mark.slow
def test_a_refusal_gives_its_reason_and_the_settings_back(bench, site):
    bench.declare(WITH_LIBRARY + '[tasks]\nnames = { run = "backups:contents" }')
    bench.write(
        "hooks.py", 'def setup(site):\n site.post("assistant/configure", {"model": "x"})\n site.refuse("no model")'
    )
    bench.write("test_it.py", "def test_it(): pass")
    users = site.data()

    assert "The pack refused: no model" in bench.do("run", bench.pack, code=3)
    assert (bench.statuses(), site.data()) == ({}, users)
    assert bench.json("task", bench.pack, "names")["data"] == ["Mine"]


@pytest.mark.slow
def test_a_missing_browser_or_site_and_a_run_that_tests_nothing_are_broken(bench, site):
    bench.write("test_it.py", "import pytest\ndef test_it(): pytest.skip()")
    nowhere = {"PATH": "", "PLAYWRIGHT_BROWSERS_PATH": str(bench.folder)}

    assert "--browser chromium" in bench.do("run", bench.pack, code=3, COMFY_TEST_BROWSER="Firefox", **nowhere)
    assert "answers 404" in bench.do("run", bench.pack, "--site", f"{site.url}other", code=3)
    assert "BROKEN  1 skipped" in bench.do("run", bench.pack, code=3)
