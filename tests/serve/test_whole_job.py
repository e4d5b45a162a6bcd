"""From an empty app to a leaderboard, in a browser, with real runs on the tiny site."""

import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.scenarios.harness import WITH_LIBRARY
from tests.serve.person import (
    LONG,
    add_pack,
    go_to,
    press,
    score_and_go_on,
    serving,
    start_run,
    stop_runs,
    table,
    tiles,
    wait_for_state,
)

DECLARED = """
[settings]
model = { type = "text", title = "Model" }
web = { type = "switch", title = "Use the web" }
[flags]
loop = { kind = "finding" }
no-card = { kind = "robot" }
[rubric]
fit = { title = "Fit" }
craft = { title = "Craft", min = 0, max = 9 }
"""
TESTS = """
import pytest
from gate import wait_at

@pytest.mark.scenario(attempts={"small": 3, "default": 2}, tags="smoke")
def test_answers(site, attempt):
    model = site.settings["model"]
    site.post("assistant/save", {"name": f"Made by {model}", "prompt": ""})
    wait_at(model)
    attempt.text("Answer", f"{model} says {attempt.number}")
    if (model, attempt.number) == ("small", 2):
        attempt.flag("loop")
    if (model, attempt.number) == ("small", 3):
        attempt.flag("no-card")

@pytest.mark.scenario(when="web", needs="answers", section="Web", tags="online")
def test_searches():
    pass
"""


@pytest.fixture
def pack(bench):
    bench.declare(WITH_LIBRARY + DECLARED)
    bench.write("test_it.py", TESTS)
    yield bench.pack
    stop_runs(bench.logs)


def test_the_whole_job(page, bench, site, pack):
    users = site.data()
    with serving(bench.folder, bench.logs) as address:
        add_pack(page, address, f' "{pack}" ')
        expect(page.get_by_role("heading", name="Tiny")).to_be_visible()
        start_run(page, "small")
        bench.reach("small")
        press(page, "Pause")
        expect(page.get_by_role("button", name="Pausing")).to_be_visible()
        bench.open("small")
        wait_for_state(page, "Paused")
        assert "Made by small" in site.names()
        press(page, "Put my library back")
        assert site.data()[:2] == users[:2]
        press(page, "Resume")
        wait_for_state(page, "Finished")
        expect(page.locator("#progress")).to_contain_text("1 passed 1 failed 1 broken")

        start_run(page, "large")
        bench.reach("large")
        page.goto("about:blank")

    bench.open("large")
    bench.wait_for_state("finished")
    assert site.data() == users

    with serving(bench.folder, bench.logs) as address:
        page.goto(address)
        expect(page.locator(".card")).to_contain_text("2 runs")
        go_to(page, "Dashboard")
        assert tiles(page) == {"rate": "75%", "findings": "1", "ai": "–", "score.fit": "–", "score.craft": "–"}
        go_to(page, "Review")
        for said, digits in {"small says 1": (2, 0), "small says 2": (1, 3), "large says 1": (5, 9)}.items():
            expect(page.locator("#evidence")).to_contain_text(said)
            score_and_go_on(page, *digits)
        score_and_go_on(page, 4, 9)
        expect(page.get_by_role("heading", name="All reviewed")).to_be_visible()

        bench.write("test_it.py", TESTS.replace('attempt.flag("no-card")', "pass"))
        go_to(page, "Dashboard")
        assert table(page, "leaderboard") == [
            ["large", "100%", "100% 2 of 2", "0", "4.5 2 scored", "9.0 2 scored", "–", "0"],
            ["small", "50%", "50% 1 of 2", "1", "1.5 2 scored", "1.5 2 scored", "–", "1"],
        ]
        page.locator("#broken a").click()
        page.get_by_role("link", name="The run").click()
        press(page, "Redo broken")
        expect(page.locator("#progress")).to_contain_text("2 passed 1 failed", timeout=LONG)
        go_to(page, "Dashboard")
        assert table(page, "leaderboard")[1] == [
            "small",
            "67%",
            "67% 2 of 3",
            "0",
            "1.5 2 scored",
            "1.5 2 scored",
            "–",
            "1",
        ]


def test_the_form_says_what_will_run_and_keeps_what_was_typed(page, complaints, address, pack):
    add_pack(page, address, pack)
    go_to(page, "New run")
    plan = page.locator("#plan")
    expect(plan).to_have_text("2 attempts of 1 test")
    page.get_by_label("Model", exact=True).fill("Small")
    expect(plan).to_have_text("3 attempts of 1 test")
    press(page, "online")
    expect(plan).to_contain_text("No test is selected")
    page.get_by_label("Use the web").check()
    expect(plan).to_have_text("4 attempts of 2 tests")
    expect(page.locator(".choices .amount")).to_have_text(["needed, 3 attempts", "1 attempt"])

    page.get_by_label("Site").fill("ftp://nowhere")
    press(page, "Start run")

    expect(page.get_by_role("alert")).to_contain_text("ftp://nowhere")
    expect(page.get_by_label("Model", exact=True)).to_have_value("Small")
    expect(plan).to_have_text("4 attempts of 2 tests")
    assert "400" in complaints.pop()


@pytest.mark.slow
def test_a_run_is_stopped_and_resumed_and_a_task_reports(page, address, bench, site, pack):
    users = site.data()
    add_pack(page, address, pack)
    start_run(page, "large")
    bench.reach("large")
    press(page, "Stop")
    wait_for_state(page, "Stopped")
    assert site.data() == users
    bench.open("large")
    press(page, "Resume")
    wait_for_state(page, "Finished")

    page.get_by_role("link", name="Tasks").click()
    press(page, "Report")
    expect(page.get_by_role("status")).to_contain_text("precious")
    page.go_back()
    page.go_back()
    page.get_by_role("link", name="Run again").click()
    expect(page.get_by_label("Model", exact=True)).to_have_value("large")


def test_a_port_in_use_is_wrong_usage(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        command = [sys.executable, "-m", "comfy_test", "serve", "--port", port, "--logs", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert done.returncode == 2
    assert f"Port {port} is in use" in done.stderr
