"""The page of a run, and `comfy-test report`."""

import sys
import webbrowser

import pytest
from playwright.sync_api import expect

from comfy_test.cli.commands.report import report
from comfy_test.errors import ConfigError
from comfy_test.host.output.reports import write_run_page


@pytest.fixture
def opened(monkeypatch):
    """What a browser was asked to open, on a Linux desktop."""
    addresses = []
    monkeypatch.setattr(webbrowser, "open", addresses.append)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("DISPLAY", ":7")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    return addresses


def test_lanes_stand_side_by_side_and_lead_to_their_workflows(page, visit, build_lane):
    build_lane("passed", pack="<u>\x1b")
    build_lane("broken", lane="linux-cuda")
    branch = build_lane("failed", lane="linux-cpu+py3.12").parent
    write_run_page(branch)
    page.set_viewport_size({"width": 360, "height": 740})
    visit(branch)
    expect(page.locator("h1")).to_have_text("Failed <u>␛")
    expect(page.locator("header")).to_contain_text("1 of 3 lanes passed")
    expect(page.locator("article")).to_contain_text(["Passed", "no angle", "did not answer"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    swirl = page.locator("#workflows tr").nth(1)
    assert [sign.get_attribute("aria-label") for sign in swirl.locator(".sign").all()] == [
        "passed",
        "failed",
        "skipped",
    ]
    swirl.get_by_role("link").nth(1).click()
    expect(page.locator("h1")).to_contain_text("linux-cpu+py3.12")
    expect(page.locator("#stage h2")).to_contain_text("swirl")


def test_report_renders_the_latest_run_again_and_opens_it(build_lane, tmp_path, opened, monkeypatch, capsys):
    latest = build_lane("broken", tmp_path / "A-1/main/linux-cpu", timestamp="2026-03-01T00:00:00+00:00")
    older = build_lane("broken", tmp_path / "Z-1/main/linux-cpu")
    for lane in (latest, older):
        (lane / "index.html").unlink()
    monkeypatch.setenv("COMFY_TEST_LOGS_DIR", str(tmp_path))
    report()
    assert opened == [(latest / "index.html").as_uri()]
    assert capsys.readouterr().out == f"{latest / 'index.html'}\n"
    assert (latest / "index.html").exists()
    assert not (older / "index.html").exists()


@pytest.mark.parametrize("levels_up", [0, 1, 2])
def test_several_lanes_open_as_the_runs_page_even_if_one_was_killed(build_lane, new_lane, opened, levels_up):
    lane = build_lane()
    (new_lane(lane="killed").finish(outcome=None) / "results.json").unlink()
    report(lane.parents[levels_up])
    assert opened == [(lane.parent / "index.html").as_uri()]
    assert "1 of 2 lanes passed" in (lane.parent / "index.html").read_text("utf-8")


def test_with_no_display_it_only_prints_the_path(build_lane, opened, monkeypatch, capsys):
    monkeypatch.delenv("DISPLAY")
    lane = build_lane("broken")
    report(lane)
    assert (opened, capsys.readouterr().out) == ([], f"{lane / 'index.html'}\n")
    assert not (lane.parent / "index.html").exists()


def test_anothers_page_beside_the_lanes_stays(build_lane, opened):
    build_lane("broken", lane="other")
    lane = build_lane("broken", timestamp="2026-03-01T00:00:00+00:00")
    (lane.parent / "index.html").write_text("mine")
    report(lane.parent)
    assert (lane.parent / "index.html").read_text() == "mine"
    assert opened == [(lane / "index.html").as_uri()]


def test_a_folder_with_no_run_is_wrong_usage(tmp_path):
    with pytest.raises(ConfigError, match="holds no run"):
        report(tmp_path / "nothing")


def test_events_that_are_not_a_runs_are_wrong_usage(tmp_path):
    (tmp_path / "events.jsonl").write_text("")
    with pytest.raises(ConfigError, match="does not begin with the start of a run"):
        report(tmp_path)
