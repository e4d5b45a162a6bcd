import json
from datetime import datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from comfy_test.cli.app import app
from comfy_test.errors import ConfigError
from comfy_test.host.features.publish.indexes import generate_index
from comfy_test.report.dashboard_data import RUNS_KEPT, LaneHistory, PublishedRun

MARKUP = '</title><img src=x onerror="alert(1)">\x1b[31m'


@pytest.fixture
def site(tmp_path, build_lane):
    site = tmp_path / "site"
    build_lane("failed", site / "a#b/linux-cpu", workflows=("gradient", "two words"))
    build_lane("passed", site / "main/linux-cpu")
    build_lane("broken", site / "main/linux-cpu-slim", lane="linux-cpu-slim")
    for branch in ("a#b", "main"):
        assert CliRunner().invoke(app, ["generate-index", str(site), "--branch", branch]).exit_code == 0
    return site


@pytest.fixture
def served(site):
    """As on Pages: over HTTP, and not at the server's root."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site.parent)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/site/"
        server.shutdown()


def badge(site):
    generate_index(site, None, None)
    svg = ElementTree.parse(site / "badge.svg").getroot()
    return svg.get("aria-label").removeprefix("comfy-test: "), svg.find(".//*[@x][@fill]").get("fill") == "#17752f"


def test_a_deep_link_opens_the_workflow_from_a_file(page, site):
    page.goto((site / "index.html").as_uri() + "#a%23b/linux-cpu/two%20words")
    expect(page.frame_locator("iframe").get_by_role("heading", name="two words")).to_be_visible()
    expect(page.locator("[aria-current]")).to_have_text(["a#b", "Linux CPU ✕failed"])


def test_the_address_follows_the_reader_and_back_returns(page, served):
    page.goto(served)
    expect(page.locator("#branches a")).to_have_text(["main", "a#b"])
    page.locator("section[data-branch=main]").get_by_role("link", name="Linux CPU", exact=True).click()
    report = page.frame_locator("iframe")
    report.locator('a[href="#swirl"]:visible').first.click()
    expect(page).to_have_url(f"{served}#main/linux-cpu/swirl")
    page.get_by_role("link", name="Linux CPU, no libGL broken").click()
    expect(report.get_by_text("The Docker engine did not answer").first).to_be_visible()
    page.go_back()
    expect(report.get_by_role("heading", name="swirl")).to_be_visible()


def test_a_branchs_page_opens_its_first_lane_and_takes_links(page, site):
    page.goto((site / "main/index.html").as_uri())
    expect(page.locator("iframe")).to_have_attribute("src", "linux-cpu/index.html")
    page.goto((site / "main/index.html").as_uri() + "#linux-cpu/swirl")
    expect(page.frame_locator("iframe").get_by_role("heading", name="swirl")).to_be_visible()


def test_a_link_to_nothing_says_so_and_loads_nothing(page, site):
    for link in ("#gone", "#main/..%2F..", "#//example.com/%"):
        page.goto((site / "index.html").as_uri() + link)
        expect(page.locator("iframe")).to_have_count(0)
        expect(page.locator("#overview")).to_be_visible()
        expect(page.get_by_role("alert")).to_contain_text(link[:5])


def test_the_grid_has_each_workflow_by_lane_with_a_picture_and_the_cause(page, served):
    page.goto(served)
    rows = page.locator('section[data-branch="a#b"] .grid tbody tr')

    expect(rows.locator("th")).to_have_count(2)
    expect(rows.first.locator("td.failed small")).not_to_be_empty()
    rows.first.locator("img").scroll_into_view_if_needed()
    expect(rows.first.locator("img")).not_to_have_js_property("naturalWidth", 0)
    name = rows.first.locator("th").inner_text()
    rows.first.get_by_role("link", name="failed").click()
    expect(page.frame_locator("iframe").get_by_role("heading", name=name)).to_be_visible()


def test_a_packs_words_stay_text_and_fit_a_phone(page, tmp_path, new_lane):
    lane = new_lane(tmp_path / '"><img src=x>/linux-cpu', pack=MARKUP, run_url="javascript:alert(1)")
    lane.find("error", "node-raised", MARKUP + "x" * 150)
    lane.finish()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(generate_index(tmp_path, None, None).as_uri())
    shown = MARKUP.replace("\x1b", "␛")
    expect(page.locator("h1")).to_have_text(shown)
    expect(page.locator(".cause").first).to_contain_text(shown)
    expect(page.locator("img, a[href^=javascript]")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_lanes_that_did_not_run_on_this_commit_never_show_as_passed(page, tmp_path, build_lane):
    lane = build_lane("passed", tmp_path / "main/linux-cpu")
    assert badge(tmp_path) == ("passed", True)
    (lane / "comfy-test.toml").write_text('[test.lanes]\nlanes = ["linux", "macos", "windows"]')
    old = tmp_path / "main/windows-cpu"
    old.mkdir()
    (old / "results.json").write_text(json.dumps({"success": True, "commit_hash": "a" * 40}))
    (old / "index.html").write_text("<h1>A report of 0.4</h1>")
    assert badge(tmp_path) == ("1 passed, 1 outdated, 1 not run", False)
    page.goto(generate_index(tmp_path, "main", None).as_uri())
    expect(page.locator("li .state")).to_have_text(["✓passed", "–outdated", "–not run"])
    page.get_by_role("link", name="Windows CPU").click()
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("A report of 0.4")


def test_the_badge_says_when_no_node_ran(tmp_path, new_lane):
    lane = new_lane(tmp_path / "main/linux-cpu", levels=("install", "registration"), workflows=())
    lane.install()
    lane.finish()
    assert badge(tmp_path) == ("passed, but no node ran", False)


def test_generate_index_renders_a_branch_only_when_asked(tmp_path, build_lane):
    lane = build_lane("passed", tmp_path / "fix-it/linux-cpu")
    assert "<title>Mine" in generate_index(tmp_path, None, "Mine").read_text()
    assert not (lane.parent / "index.html").exists()
    generate_index(tmp_path, "fix/it", None)
    assert (lane.parent / "index.html").exists()
    assert (lane / "index.html").exists()
    with pytest.raises(ConfigError, match="Did you mean 'fix-it'"):
        generate_index(tmp_path, "fixit", None)


def test_the_history_keeps_the_newest_runs():
    runs = [PublishedRun(verdict="passed", timestamp=datetime(2026, 1, day)) for day in range(1, 31)]
    assert LaneHistory().with_runs(reversed(runs)).runs == tuple(runs[-RUNS_KEPT:])
