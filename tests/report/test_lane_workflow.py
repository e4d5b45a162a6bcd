"""A workflow's page: the video, and all that follows its clock."""

import shutil

import pytest
from playwright.sync_api import expect

from comfy_test.host.output.reports import write_lane_report
from comfy_test.model import event as ev


def video_time(page):
    page.wait_for_function("(video = document.querySelector('video')).readyState > 1 && !video.seeking")
    return page.locator("video").evaluate("video => video.currentTime")


def test_the_log_the_node_and_the_graph_follow_the_playing_video(page, visit, build_lane):
    visit(build_lane(), "#swirl")
    expect(page.locator("[data-running]")).to_have_text("Queued")
    page.locator("video").evaluate("video => { video.playbackRate = 8; return video.play() }")
    page.wait_for_function("document.querySelector('video').ended")
    assert page.locator("video").evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames") > 1
    expect(page.locator(".log .now")).to_have_text("Workflow swirl: pass")
    expect(page.locator("[data-running]")).to_have_text("After Swirl #2")
    expect(page.locator(".ram")).to_contain_text("RAM 1.00 GiB")


def test_a_log_line_a_node_and_the_graph_each_seek_the_others(page, visit, build_lane):
    visit(build_lane(), "#swirl")
    page.get_by_text("swirl says 4").click()
    assert video_time(page) == 4
    expect(page.locator("[data-running]")).to_have_text("Running Swirl #2")
    expect(page.locator(".ram")).to_contain_text("RAM 0.90 GiB")

    page.get_by_role("button", name="Gradient #1").click()
    assert video_time(page) == 1
    expect(page.locator(".log .now")).to_have_text("Gradient #1")

    graph = page.locator(".ram svg").bounding_box()
    page.mouse.click(graph["x"] + graph["width"] * 2.5 / 6, graph["y"] + 5)
    assert video_time(page) == pytest.approx(2.5, abs=0.05)
    expect(page.locator(".log .now")).to_have_text("swirl says 2")

    page.locator("video").evaluate("video => video.currentTime = 4.5")
    expect(page.locator(".log .now")).to_have_text("swirl says 4")


def test_it_shows_the_evidence_of_its_own_workflow(page, visit, build_lane):
    visit(build_lane("failed"), "#swirl")
    stage = page.locator("#stage")
    expect(stage.locator(".finding")).to_contain_text("no angle")
    expect(stage.locator(".node-times li")).to_have_text(["Gradient #1 2.0 s", "Swirl #2 failed 2.8 s"])
    expect(stage.locator(".console .line")).to_have_text(["[Console-warning] swirl in the browser"])
    expect(stage.locator(".log")).not_to_contain_text("gradient says")
    expect(stage.locator("img")).to_have_count(3)
    for image in stage.locator("img").all():
        image.scroll_into_view_if_needed()
        expect(image).to_have_js_property("naturalWidth", 320)


def test_a_nodes_time_is_the_servers_own_summed_over_its_turns(page, visit, new_lane):
    lane = new_lane()
    lane.emit(ev.WorkflowStarted(workflow="swirl"))
    for start, end in ((1, 1.25), (2, 2.5)):
        lane.emit(ev.NodeStarted(node_id="1", node="Loop", at=start), after=3)
        lane.emit(ev.NodeEnded(node_id="1", at=end))
    lane.emit(ev.WorkflowEnded(workflow="swirl", status="pass", seconds=6))
    visit(lane.finish(), "#swirl")
    expect(page.locator(".node-times li")).to_have_text(["Loop #1 × 2 0.75 s"])


def test_the_keyboard_opens_a_workflow_seeks_and_goes_on_to_the_next(page, visit, build_lane):
    visit(build_lane())
    page.locator("#workflows a").first.press("Enter")
    expect(page.locator("#stage h2")).to_be_focused()
    for _ in range(3):
        page.locator(".log .lines").press("ArrowDown")
    expect(page.locator(".log .now")).to_have_text("gradient says 2")
    assert video_time(page) == 2
    page.get_by_label("Next workflow").press("Enter")
    expect(page.locator("#stage h2")).to_contain_text("swirl")
    expect(page.get_by_label("Next workflow")).to_be_focused()
    page.go_back()
    page.go_back()
    expect(page.locator("#levels")).to_be_visible()


def test_any_name_can_be_linked_to_and_an_unknown_one_shows_the_overview(page, visit, build_lane):
    addresses = {"replay": "#replay", "overview": "#overview", "two words": "#two words", "5% é#": "#5%25 é%23"}
    folder = build_lane(workflows=tuple(addresses))
    for name, address in addresses.items():
        visit(folder, address)
        expect(page.locator("#stage h2")).to_have_text(f"✓ {name}")
        expect(page.locator("video")).to_have_js_property("duration", 6)
    visit(folder, "#gone%")
    expect(page.locator("#levels")).to_be_visible()


def test_of_two_levels_attempts_the_failed_one_opens_first(page, visit, new_lane):
    lane = new_lane(workflows=("swirl",), levels=("execution_light", "execution"))
    with lane.level("execution_light"):
        lane.workflow("swirl", error="It raised", media=False)
    with lane.level("execution"):
        lane.workflow("swirl")
    visit(lane.finish(), "#swirl")
    expect(page.locator(".attempts [aria-current=true]")).to_contain_text("execution_light")
    expect(page.locator("video")).to_have_count(0)
    page.get_by_text("swirl says 4").click()
    expect(page.locator("[data-running]")).to_have_text("Running Swirl #2")
    page.locator(".attempts a").last.click()
    expect(page.locator("video")).to_have_count(1)
    expect(page.locator(".log")).to_contain_text("Workflow swirl: pass")


def test_a_workflow_that_was_cut_short_or_never_began_says_so(page, visit, new_lane):
    lane = new_lane()
    lane.emit(ev.LevelStarted(level="execution"))
    lane.emit(ev.WorkflowStarted(workflow="gradient"))
    lane.log("last words", after=2)
    visit(lane.finish(outcome=None), "#gradient")
    expect(page.locator("#stage .finding")).to_contain_text("The run ended during this workflow.")
    expect(page.locator(".log .line")).to_have_text(["last words"])
    page.get_by_label("Workflow", exact=True).select_option("swirl")
    expect(page.locator("#stage .finding")).to_contain_text("Skipped: the run ended before it")


@pytest.mark.parametrize("rendered_again", [True, False])
def test_pruned_media_leaves_a_note_and_a_working_clock(page, visit, build_lane, complaints, rendered_again):
    folder = build_lane()
    for media in ("videos", "screenshots", "outputs"):
        shutil.rmtree(folder / media)
    if rendered_again:
        write_lane_report(folder)
    visit(folder, "#swirl")
    expect(page.locator(".player .absent")).to_contain_text("no longer kept")
    page.get_by_text("swirl says 4").click()
    expect(page.locator("[data-running]")).to_have_text("Running Swirl #2")
    page.locator(".outputs").scroll_into_view_if_needed()
    expect(page.locator("#stage :is(img, video)")).to_have_count(0)
    if not rendered_again:
        page.close()
        complaints[:] = [text for text in complaints if "ERR_FILE_NOT_FOUND" not in text]
