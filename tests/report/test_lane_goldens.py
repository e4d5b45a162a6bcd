"""Old, new and difference on a workflow's page."""

import io
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect

from comfy_test.host.output.reports import write_lane_report
from comfy_test.model import event as ev

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def folder(new_lane):
    lane = new_lane(workflows=("my swirl #1",))
    files = {role: f"outputs/my swirl #1/{role}.png" for role in ("old", "output", "difference")}
    for width, path in enumerate(files.values(), 600):
        Image.new("RGB", (width, 300)).save(file := io.BytesIO(), "PNG")
        lane.put(path, file.getvalue())
    lane.install()
    with lane.level("execution"):
        lane.emit(ev.WorkflowStarted(workflow="my swirl #1"))
        saves, says = {"node_id": "3", "node": "SaveImage"}, {"node_id": "4", "node": MARKUP}
        lane.emit(ev.OutputKept(**saves, file=files.pop("output")))
        lane.emit(ev.OutputKept(**says, text=MARKUP))
        lane.emit(ev.OutputKept(**says, position=2, text="same"))
        lane.emit(ev.GoldenCompared(**saves, position=1, verdict="differs", amount=12.5, tolerance=1.5, **files))
        lane.emit(ev.GoldenCompared(**says, position=1, verdict="differs", text="old", detail=f"-old\n+{MARKUP}"))
        lane.emit(ev.GoldenCompared(**says, position=2, verdict="matches"))
        lane.emit(ev.GoldenCompared(**says, position=3, verdict="gone", text="lost"))
        lane.emit(ev.WorkflowEnded(workflow="my swirl #1", status="fail", error="It differs."))
    return lane.finish()


@pytest.mark.parametrize("width", [1280, 360])
def test_it_shows_old_new_and_difference(page, visit, folder, width):
    page.set_viewport_size({"width": width, "height": 900})
    visit(folder, "#my%20swirl%20%231")
    section = page.locator("#stage .goldens")

    expect(section.locator("h4").first).to_contain_text("differs by 12.5; the tolerance is 1.5")
    expect(section.locator(".gallery img")).to_have_count(3)
    for natural, image in enumerate(section.locator(".gallery img").all(), 600):
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", natural)
    section.get_by_role("slider").fill("20")
    expect(section.locator(".wipe img").last).to_have_css("clip-path", "inset(0px 0px 0px 20%)")
    expect(section.locator("pre")).to_have_text(["old", MARKUP, f"-old+{MARKUP}", "lost"])
    expect(section.locator(".absent")).to_have_text(["This run did not show this output."])
    expect(page.locator("#stage .outputs figcaption").last).to_contain_text("matches its golden")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_pruned_pictures_leave_a_note(page, visit, folder):
    shutil.rmtree(folder / "outputs")
    write_lane_report(folder)
    visit(folder, "#my%20swirl%20%231")

    expect(page.locator("#stage .goldens").get_by_text("no longer kept")).to_have_count(3)
