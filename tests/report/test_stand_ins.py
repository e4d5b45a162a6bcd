"""Every surface marks a workflow that ran with stand-ins."""

import io
import json
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from comfy_test.cli.display.view import View
from comfy_test.host.features.publish.indexes import generate_index
from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.logs import line_for
from comfy_test.host.output.reports import write_run_page
from comfy_test.model import event as ev
from comfy_test.model.workflow import StandInModel, StandIns
from comfy_test.report.github import lane_summary
from comfy_test.report.junit import junit_xml
from comfy_test.report.sweep.cells import Row, SweepResults, cell_of
from comfy_test.report.sweep.page import sweep_page
from tests.report.test_what_a_pass_rests_on import results_in, terminal

MODELS = (
    StandInModel(path="checkpoints/<b>dream</b>.safetensors", kind="SDXL", guessed=True),
    StandInModel(path="loras/ink.safetensors", kind="LoRA"),
)
ON_MODELS = StandIns(models=MODELS, caps=("width from 1024 to 128", "steps from 20 to 2"))
IN_PART = ON_MODELS.model_copy(update={"replaced": ("VHS_VideoCombine",), "left_out": ("<i>FaceDetailer</i>",)})
ALL_MARKS = "on stand-in models, partial, with stand-in previews"
COUNTS = [
    "3 of 4 workflows passed (1 skipped)",
    "2 ran on stand-in models",
    "1 ran in part",
    "1 ran with stand-in previews",
]


@pytest.fixture
def folder(new_lane, tmp_path):
    lane = new_lane(tmp_path / "site/main/linux-cpu", workflows=("gradient", "portrait", "faces", "slow"))
    lane.install()
    with lane.level("execution"):
        lane.workflow("gradient")
        lane.workflow("portrait", stand_ins=ON_MODELS)
        lane.workflow("faces", stand_ins=IN_PART)
        lane.emit(ev.WorkflowStarted(workflow="slow"))
        lane.emit(ev.WorkflowEnded(workflow="slow", status="skipped", error="took too long", stand_ins=ON_MODELS))
    return lane.finish()


def test_the_stored_files(folder):
    flows = json.loads((folder / "results.json").read_bytes())["workflows"]

    assert [flow["stand_ins"] for flow in flows[:2]] == [None, ON_MODELS.model_dump(mode="json")]
    assert list(json.loads((folder / "lock.json").read_bytes())["stand_ins"]) == ["portrait", "faces", "slow"]


def test_the_terminal(folder):
    view = View(live := io.StringIO(), verbose=False)
    entries = list(read_journal(folder / "events.jsonl"))
    for entry in entries:
        view(entry)
    words = " ".join(terminal(folder).split())

    assert "portrait: pass, on stand-in models" in live.getvalue()
    assert "Workflow portrait: pass, on stand-in models" in [line_for(entry.event) for entry in entries]
    assert ", ".join(COUNTS) in words
    assert "pass gradient 6.0 s peak RAM 1.00 GiB pass portrait 6.0 s peak RAM 1.00 GiB on stand-in models" in words
    assert "skipped workflow slow, on stand-in models: took too long" in words


def test_github_and_junit(folder):
    summary, junit = lane_summary(results_in(folder)), ElementTree.fromstring(junit_xml(results_in(folder)))
    marks = {case.get("name"): mark.get("value") for case in junit.iter("testcase") for mark in case.iter("property")}

    assert (" · ".join(COUNTS) in summary, f"pass, {ALL_MARKS}</td>" in summary) == (True, True)
    assert marks == {"portrait": "on stand-in models", "faces": ALL_MARKS, "slow": "on stand-in models"}
    assert junit.find(".//testcase[@name='faces']/system-out").text == f"Run: {ALL_MARKS}"


def test_the_pages(folder, visit, page, tmp_path):
    marks = ["on stand-in models", ALL_MARKS, "on stand-in models"]
    visit(folder)
    expect(page.locator("#workflows .stand-in")).to_have_text(marks)
    expect(page.locator("header .facts")).to_contain_text(COUNTS[1])

    visit(folder, "#faces")
    expect(page.locator("#stage h2 .stand-in")).to_have_text(ALL_MARKS)
    said = ("<b>dream</b>.safetensors as SDXL, which is a guess", "steps from 20 to 2", "<i>FaceDetailer</i>", "noise")
    for text in (*said, "VHS_VideoCombine"):
        expect(page.locator(".stand-ins")).to_contain_text(text)
    visit(folder, "#gradient")
    expect(page.locator("#stage :is(.stand-in, .stand-ins)")).to_have_count(0)

    write_run_page(folder.parent)
    visit(folder.parent)
    expect(page.locator("#workflows .stand-in")).to_have_text(marks)

    page.goto(generate_index(tmp_path / "site", "main", None).as_uri())
    expect(page.locator("li[data-lane='linux-cpu']")).to_contain_text(" · ".join(COUNTS))

    rows = (Row("ann/Pack", {"linux-cpu": cell_of(results_in(folder))}),)
    page.set_content(sweep_page(SweepResults("sweep", "2026-01-02T03:04:05", rows)))
    expect(page.locator("td[data-status]")).to_contain_text(", ".join(COUNTS))
