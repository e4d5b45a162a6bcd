"""One run of a pack that ends in every way there is."""

import re
import shutil
from contextlib import closing

import av
import pytest

from tests.scenarios.harness import Bench
from tests.scenarios.tiny_site import TinySite

PACK = """
step_seconds = 60
fake_model = true
setup = "more:setup"
[settings]
model = { type = "choice", choices = ["small", "Large"] }
web = { type = "switch" }
[flags]
loop = { kind = "finding" }
no-card = { kind = "robot" }
forced = { kind = "note" }
[collectors]
around = "more:around"
faulty = "more:faulty"
[library]
hooks = "backups"
"""
MORE = """
def setup(site):
    site.fact("fake", site.find_fake_model(site.fake_model.url))

def around(site, folder):
    before = len(site.post("assistant/state", {})["styles"])
    yield
    (folder / "added.md").write_text(str(len(site.post("assistant/state", {})["styles"]) - before))

def faulty(site, folder):
    raise OSError("no log")
"""
TESTS = """
import contextlib, os, pathlib, pytest, requests
scenario = pytest.mark.scenario

def test_passes(page, site, attempt):
    attempt.step("Greet")
    page.goto(site.url)
    page.get_by_role("button", name="Greet").click()
    with attempt.timer("plan"), attempt.timer("inner"):
        attempt.text("Answer", attempt.wait_until_idle(page.locator("#out"), quiet_seconds=0.1) + "\\ud800")
    site.attach_image(page.get_by_role("button", name="Choose", exact=True), "known.json")
    assert page.evaluate("file.files[0].name") == "known.json"
    assert page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
    attempt.screenshot("../The page")
    attempt.attach("a/b.txt", "content")
    attempt.flag("forced")

@scenario(tags=" Changes_Library")
def test_finding(page, site, attempt):
    page.goto(site.url)
    attempt.flag("loop", "one")
    attempt.flag("loop", "two")
    attempt.produce("stand-in")
    raise KeyError("afterwards")

def test_renamed(page, site, attempt):
    page.goto(site.url)
    with contextlib.suppress(Exception):
        attempt.screenshot("Two things", page.get_by_role("button"))
    with contextlib.suppress(OSError):
        attempt.attach("Nothing", pathlib.Path("nothing"))
    page.get_by_role("button", name="Hello").click(timeout=300)

def test_asserts():
    assert 1 + 1 == 3

def test_robot(attempt):
    try:
        attempt.flag("no-card")
    except Exception:
        pass
    attempt.produce()

def test_undeclared(attempt):
    attempt.flag("lop")

def test_unknown_fixture(nothing):
    pass

def test_crashes():
    os._exit(7)

def test_skips():
    pytest.skip("not today")

@scenario(needs="robot")
def test_lacks():
    pass

@scenario(needs="finding", attempts={"default": 1, "large": 3}, tags="changes-library")
def test_often(site, attempt):
    assert attempt.item_of("finding") == "stand-in"
    if attempt.is_last:
        site.post("assistant/save", {"name": "Last", "prompt": ""})

def test_children(attempt):
    with attempt.child("refine"):
        attempt.note("the child's")
        assert False
    with attempt.child("refine"):
        attempt.flag("no-card")
    with attempt.child("go on"):
        pass

@pytest.mark.parametrize("answer", ["One", "Two"])
def test_scripted(site, answer):
    site.fake_model.play(answer, "left over")
    reply = requests.post(site.fake_model.url + "/chat/completions", json={"messages": [{}]}).json()
    assert reply["choices"][0]["message"]["content"] == answer

def test_stalls(page, site, attempt):
    page.goto(site.url)
    attempt.wait_until_idle(page.locator("#out"), page.get_by_role("button"), stall_minutes=0.003)

@scenario(when="web")
def test_optional():
    pass
"""


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)])
def done(request, tmp_path_factory):
    if request.param == "firefox" and not (shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    folder = tmp_path_factory.mktemp("attempts")
    with TinySite(folder / "library") as site, closing(Bench(folder, site.url)) as bench:
        bench.declare(PACK)
        bench.write("more.py", MORE)
        bench.write("test_1_all.py", TESTS)
        bench.site, bench.users = site, site.data()
        [bench.printed] = bench.json("run", bench.pack, "--set", "Model=large", "--browser", request.param, code=1)
        yield bench


def test_each_ending_has_its_status_and_cause(done):
    seen = {
        each["key"]: (each["status"], (each["reason"] or "").partition(":")[0]) for each in done.printed["attempts"]
    }

    assert seen == {
        "passes.1": ("passed", ""),
        "finding.1": ("failed", "loop"),
        "renamed.1": ("broken", "timeout"),
        "asserts.1": ("failed", "assertion"),
        "robot.1": ("broken", "no-card"),
        "undeclared.1": ("broken", "undeclared-flag"),
        "unknown-fixture.1": ("broken", "test-error"),
        "crashes.1": ("broken", "test-error"),
        "skips.1": ("skipped", "not today"),
        "lacks.1": ("skipped", "This test needs 'robot', which never produced its item."),
        **dict.fromkeys(["often.1", "often.2", "often.3", "children.1"], ("passed", "")),
        **dict.fromkeys(["scripted-one.1", "scripted-two.1"], ("passed", "")),
        "stalls.1": ("failed", "stalled"),
    }
    attempts = done.run.attempts()
    assert attempts["asserts.1"].reason.endswith("AssertionError: assert (1 + 1) == 3")
    assert "test_1_all.py:" in attempts["asserts.1"].reason
    assert "Did you mean 'loop'?" in attempts["undeclared.1"].reason
    assert [flag.detail for flag in attempts["finding.1"].flags if flag.name == "loop"] == ["one", "two"]


def test_the_run_keeps_its_settings_and_facts_and_gives_the_library_back(done):
    assert (done.printed["verdict"], done.printed["label"]) == ("failed", "fake")
    assert done.printed["settings"] == {"model": "Large", "web": False, "fakeModel": True, "putBack": True}
    assert done.printed["facts"] == {"fake": "True"}
    assert done.site.data() == done.users


def test_evidence_is_kept(done):
    record, files = done.run.record("passes.1"), done.run.files_of("passes.1", 1)
    evidence = record.evidence

    assert [(text.name, text.text) for text in evidence.texts] == [("Answer", "Hello?")]
    assert [step.text for step in evidence.steps] == ["Greet"]
    assert (files / evidence.screenshots[0].path).read_bytes().startswith(b"\x89PNG")
    assert (files / evidence.files[0].path).read_text() == "content"
    assert record.attempt.ai_seconds == record.attempt.timers["plan"] >= record.attempt.timers["inner"] > 0
    in_vain = done.run.record("renamed.1").evidence
    assert (in_vain.screenshots, in_vain.files) == ((), ())


def test_only_what_went_wrong_keeps_a_video(done):
    videos = {file.parts[-3]: file for file in done.run.path.rglob("*.mp4")}

    assert set(videos) == {"finding.1", "renamed.1", "stalls.1"}
    with av.open(str(videos["renamed.1"])) as video:
        assert {(frame.width, frame.height) for frame in video.decode(video=0)} == {(1600, 960)}


def test_children_have_their_own_results(done):
    record = done.run.record("children.1")

    results = [(child.name, child.status) for child in record.attempt.children]
    assert results == [("refine", "failed"), ("refine (2)", "broken"), ("go on", "passed")]
    assert record.children["refine"].notes == ("the child's",)
    assert not record.attempt.redoable


def test_collectors_run_around_each_attempt_and_only_leave_notes(done):
    added = [(done.run.files_of(f"often.{n}", 1) / "collectors/around/added.md").read_text() for n in (1, 2, 3)]

    assert added == ["0", "0", "1"]
    assert done.run.record("often.1").evidence.notes == ("The collector faulty failed: more.py:11: OSError: no log",)


def test_the_backup_before_an_attempt_stays_only_if_that_did_not_pass(done):
    [kept] = [backup for backup in done.site.library.backups() if re.search(r"before \S+ of run", backup["note"])]

    assert "finding.1" in kept["note"]
    assert kept["id"] in done.run.record("finding.1").evidence.notes[-1]
