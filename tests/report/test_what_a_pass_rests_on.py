"""Every surface says what a pass rests on, and none is plain green if no node ran."""

import io
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from comfy_test.cli.display.view import View, verdict_line
from comfy_test.host.features.publish.indexes import generate_index
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.reports import write_run_page
from comfy_test.model import event as ev
from comfy_test.model.result import TestResult
from comfy_test.report.github import annotations_for, lane_summary
from comfy_test.report.junit import junit_xml
from comfy_test.report.sweep.cells import Row, SweepResults, cell_of
from comfy_test.report.sweep.page import sweep_page

AMBER = "rgb(133, 93, 0)"
STEP = "Declare the model under <b>[test.models]</b>."


def results_in(folder):
    return TestResult.model_validate_json((folder / "results.json").read_bytes())


def terminal(folder):
    View(stream := io.StringIO(), verbose=False).conclude([LaneRun(folder, results_in(folder))])
    return stream.getvalue()


@pytest.fixture
def idle(new_lane, tmp_path):
    """A pass of 300 nodes and 100 workflows, none of which could run."""
    lane = new_lane(tmp_path / "site/main/linux-cpu", workflows=[f"flow{n}" for n in range(100)])
    lane.install(nodes=[f"Node\u202e{n}" for n in range(300)])
    with lane.level("execution"):
        for n, name in enumerate(lane.start.workflows):
            why = f"needs the model sd{n // 2}.safetensors"
            lane.emit(ev.WorkflowEnded(workflow=name, status="skipped", error=why, next_step=STEP))
    return lane.finish()


def test_the_terminal_groups_the_skips(idle):
    text = terminal(idle)

    assert "linux-cpu: PASS, but no node ran  0 of 300 nodes ran, 0 of 100 workflows passed" in text
    assert (text.count(STEP), "94 more workflows" in text, "\u202e" in text) == (1, True, False)
    assert len(text.splitlines()) < 15
    assert verdict_line(results_in(idle)).style == "bold yellow"


def test_a_run_that_never_loaded_the_pack_gives_no_count(new_lane):
    lane = new_lane(levels=("install",))
    with lane.level("install"):
        pass
    text = terminal(lane.finish())

    assert ("PASS, but the pack was not loaded" in text, "nodes ran" in text) == (True, False)


def test_a_failure_by_warnings_names_strict(new_lane):
    lane = new_lane(levels=("hazards",), strict=True)
    with lane.level("hazards"):
        lane.find("warning", "cuda-literal", "A device is fixed.", level="hazards")
    folder = lane.finish()

    for text in (terminal(folder), lane_summary(results_in(folder)), (folder / "index.html").read_text("utf-8")):
        assert "a failure under --strict" in text


def test_github_and_junit(idle):
    results = results_in(idle)
    [annotation], summary = annotations_for([results], ""), lane_summary(results)
    junit = ElementTree.fromstring(junit_xml(results))

    assert (annotation.kind, annotation.title) == ("warning", "linux-cpu passed, but no node ran")
    assert ("passed, but no node ran" in summary, "✅" in summary.splitlines()[0]) == (True, False)
    assert "under &lt;b&gt;[test.models]" in summary
    assert (junit[0].get("skipped"), junit.get("failures")) == ("400", "0")
    assert junit.find(".//testcase[@name='flow0']/skipped").text == f"Next: {STEP}"


def test_the_pages_are_amber(idle, visit, page, tmp_path):
    visit(idle)
    expect(page.locator("h1 .verdict")).to_have_text("Passed, but no node ran")
    expect(page.locator("h1 .verdict")).to_have_css("background-color", AMBER)
    expect(page.locator("#skips")).to_contain_text(f"Next: {STEP}")

    write_run_page(idle.parent)
    visit(idle.parent)
    expect(page.locator("h1 .verdict")).to_have_css("background-color", AMBER)
    expect(page.locator("article")).to_contain_text(STEP)

    page.goto(generate_index(tmp_path / "site", "main", None).as_uri())
    expect(page.locator("li .state")).to_contain_text("passed, but no node ran")
    expect(page.locator("li .state")).to_have_css("color", AMBER)
    expect(page.locator(".bars i")).to_have_css("background-color", AMBER)

    rows = (Row("ann/Pack", {"linux-cpu": cell_of(results_in(idle))}),)
    page.set_content(sweep_page(SweepResults("sweep", "2026-01-02T03:04:05", rows)))
    expect(page.locator("header .count")).to_have_text("1 lane passed, but no node ran")
    expect(page.locator("td b")).to_have_css("color", AMBER)
