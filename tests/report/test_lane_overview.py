"""The first page of a lane's report, in a real browser."""

import pytest
from playwright.sync_api import expect

from comfy_test.host.io.journal import read_journal
from comfy_test.host.output.reports import write_lane_report
from comfy_test.host.output.results import results_of
from comfy_test.model import event as ev
from comfy_test.report.lane.page import lane_page
from comfy_test.report.lane.page_data import PageData

PHONE = {"width": 360, "height": 740}


def test_a_passed_run_says_what_was_proved(page, visit, build_lane):
    visit(build_lane())
    expect(page.locator("h1")).to_have_text("Passed ComfyUI-Swatches on linux-cpu")
    expect(page.locator("header")).to_contain_text("2 of 3 nodes ran")
    expect(page.locator("#levels li")).to_contain_text(["install", "registration 3.1 s", "execution"])
    expect(page.locator("#nodes dd")).to_have_text(["Gradient Swirl", "Unused"])
    expect(page.locator("#packages li")).to_have_text(["added colorway 1.2"])
    expect(page.locator("#provenance")).to_contain_text("torch 2.10.0")
    expect(page.locator("#provenance")).not_to_contain_text("does not prove")
    expect(page.locator("#again pre")).to_have_text(
        "comfy-test docker run 'my packs/ComfyUI-Swatches' --lane linux-cpu"
    )


def test_each_second_of_the_run_is_in_one_part_of_its_time(page, visit, new_lane):
    lane = new_lane()
    lane.emit(ev.ImagesChosen(image="lane", image_id="sha256:a", comfyui_source="a folder"), 1)
    lane.emit(ev.Step(text="Starting the lane"))
    lane.emit(ev.LevelStarted(level="execution"), 2)
    lane.emit(ev.Step(text="Restarting ComfyUI"))
    lane.emit(ev.WorkflowStarted(workflow="swirl"), 10)
    for event in (
        ev.NodeStarted(node_id="1", node="Async", at=1),
        ev.NodeStarted(node_id="2", node="Meanwhile", at=2),
        ev.NodeEnded(node_id="1", at=3),
        ev.NodeEnded(node_id="2", at=4),
        ev.NodeStarted(node_id="3", node="Hangs", at=6),
    ):
        lane.emit(event)
    lane.emit(ev.WorkflowEnded(workflow="swirl", status="fail", seconds=7), 7)
    visit(lane.finish(None))

    expect(page.locator("#time li")).to_have_text(
        [
            "Booting ComfyUI 10.0 s 50%",
            "Inside nodes 4.0 s 20%",
            "Loading and recording workflows 3.0 s 15%",
            "Starting the lane 2.0 s 10%",
            "Finding or building images 1.0 s 5%",
        ]
    )


@pytest.mark.parametrize("screen", [{"width": 1280, "height": 720}, PHONE], ids=["desktop", "phone"])
def test_a_failure_and_its_next_step_are_on_the_first_screen(page, visit, new_lane, screen):
    lane = new_lane()
    for number in range(400):
        lane.find("warning", "torch-load", f"Advice {number}")
    lane.install()
    with lane.level("execution"):
        lane.workflow("gradient")
        lane.workflow("swirl", error="Swirl raised `ValueError`")
    page.set_viewport_size(screen)
    visit(lane.finish())
    for text in ("Failed", "Swirl raised ValueError", "swatches.py:41", "Next: Mend it.", "ValueError: no angle"):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    expect(page.get_by_text("Advice 0")).to_be_hidden()
    page.get_by_text("400 more warnings").click()
    expect(page.get_by_text("Advice 0")).to_be_visible()
    expect(page.locator("#workflows a")).to_have_text(["swirl", "gradient", "The install"])
    expect(page.locator("#nodes a")).to_have_text(["Gradient", "Swirl ✕"])


def test_a_failed_install_leads_to_its_place_in_the_log(page, visit, new_lane):
    lane = new_lane()
    with lane.level("install"):
        lane.log("No solution found for nosuchthing", "install", after=1)
        lane.find("error", "requirement-not-found", "nosuchthing is on no index.", level="install")
        for number in range(500):
            lane.log(f"later {number}", after=0.01)
    for level in ("registration", "execution"):
        lane.emit(ev.LevelEnded(level=level, outcome="skipped", reason="install failed"))
    visit(lane.finish())
    expect(page.locator("#workflows li").first).to_contain_text("install failed")
    page.get_by_role("link", name="Show in the log").click()
    expect(page.locator(".line.now")).to_contain_text("nosuchthing is on no index.")
    expect(page.get_by_text("No solution found")).to_be_in_viewport()


def test_a_broken_run_does_not_blame_the_pack(page, visit, build_lane):
    visit(build_lane("broken"))
    expect(page.locator("h1")).to_contain_text("Broken")
    expect(page.locator("#reason")).to_contain_text("The Docker engine did not answer.")
    expect(page.locator("#reason")).to_contain_text("says nothing about the pack")
    expect(page.get_by_role("img", name="passed")).to_have_count(0)


def test_a_run_killed_after_any_event_has_a_report_that_does_not_say_passed(build_lane):
    folder = build_lane(workflows=("swirl",))
    events = (folder / "events.jsonl").read_bytes().splitlines(keepends=True)
    for count in range(1, len(events)):
        (folder / "events.jsonl").write_bytes(b"".join(events[:count]))
        write_lane_report(folder)
        assert "<title>Broken: " in (folder / "index.html").read_text("utf-8")


def test_a_warning_that_fails_a_strict_run_says_so(page, visit, new_lane):
    lane = new_lane(strict=True, levels=("syntax",), workflows=())
    with lane.level("syntax"):
        lane.find("warning", "torch-load", "Unsafe load", level="syntax")
    visit(lane.finish())
    expect(page.locator(".finding[open]")).to_contain_text("fails the run, as it is strict")


def test_an_attached_run_says_what_it_does_not_prove(build_lane):
    entries = list(read_journal(build_lane() / "events.jsonl"))
    page_data, results = PageData(entries[0].event), results_of(entries)
    for entry in entries:
        page_data.add(entry, "")
    attached = results.provenance.model_copy(update={"install_mode": "attach"})
    html = lane_page(results.model_copy(update={"provenance": attached}), page_data, ())
    assert "It does not prove that the pack installs" in html
    assert "Package changes" not in html


def test_no_view_is_wider_than_a_phone(page, visit, build_lane):
    page.set_viewport_size(PHONE)
    visit(build_lane("failed", pack="Long" * 30, workflows=("long" * 40, "swirl")))
    for view in ("Overview", "Workflows", "Install replay"):
        tab = page.get_by_role("link", name=view, exact=True)
        tab.click()
        expect(tab).to_have_attribute("aria-current", "true")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_it_follows_the_readers_theme(page, visit, build_lane):
    visit(build_lane("broken"))
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 22)")


def test_what_a_pack_wrote_stays_text(page, visit, new_lane):
    markup = "</script></template><!--<script><img src=x onerror=alert(1)><u>'\"&amp;{{ 1 }}"
    said, shown = f"{markup}\x1b[31m\u202e", f"{markup}␛[31m\N{REPLACEMENT CHARACTER}"
    name = "'&amp; 100% #é"
    lane = new_lane(pack=said, workflows=(name,), replay=(said,), run_url="javascript:alert(1)")
    lane.install(nodes=(said,))
    with lane.level("execution"):
        lane.emit(ev.Step(text=said, chapter=True))
        lane.emit(ev.WorkflowStarted(workflow=name))
        lane.emit(ev.NodeStarted(node_id=said, node=said, at=0))
        lane.log(said, after=1)
        lane.log(said, "browser")
        lane.emit(ev.OutputKept(node_id=said, node=said, text=said))
        lane.find("error", said, said, said, file=said, node=said, detail=said, workflow=name)
        lane.emit(ev.WorkflowEnded(workflow=name, status="fail", seconds=2, error=said, nodes_ran=(said,)))
    visit(lane.finish())
    views = {
        "Overview": ("h1", "#findings .message", ".evidence", "#nodes a"),
        "Workflows": (".log .output", ".console .line", ".node-times li", "[data-running]", ".outputs pre"),
        "Install replay": (".chapters", ".log .lines"),
    }
    for view, places in views.items():
        page.get_by_role("link", name=view, exact=True).click()
        for place in places:
            expect(page.locator(place).locator("visible=true").first).to_contain_text(shown)
        expect(page.locator("u, img, a[href^=javascript]")).to_have_count(0)
        assert "\x1b" not in page.locator("main").inner_text()


def test_only_a_packs_pictures_are_linked_to(page, visit, new_lane):
    lane = new_lane(workflows=("swirl",))
    with lane.level("execution"):
        lane.emit(ev.WorkflowStarted(workflow="swirl"))
        for file in ("outputs/swirl/page.html", "outputs/swirl/drawing.svg", "outputs/../results.json"):
            lane.emit(ev.OutputKept(node_id="1", node="Save", file=file))
        for name in ("page.html", "drawing.svg"):
            lane.put(f"outputs/swirl/{name}", b"<script>alert(1)</script>")
        lane.emit(ev.WorkflowEnded(workflow="swirl", status="pass"))
    visit(lane.finish(), "#swirl")
    expect(page.locator(".outputs figure")).to_have_count(3)
    expect(page.locator(".outputs :is([href], [src])")).to_have_count(0)
